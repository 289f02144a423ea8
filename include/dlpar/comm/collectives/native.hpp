// MPI's own collectives between processes. The threads of one process exchange directly, as they
// do under every policy before anything crosses to another.
//
// MPI chooses the algorithm, so it alone decides whether runs repeat bit for bit, and what it sends
// is not counted by `Group::sent`. `cost` is that of the direct exchange, the least possible bytes.
#pragma once

#include <string_view>

#include <dlpar/comm/collectives/policy.hpp>

namespace dlpar {

struct Native : Policy<Native> {
  static constexpr std::string_view name = "native";

  template <class Call>
  static void run(Group& group, const Call& call) {
    if (group.processes() == 1) return AmongThreads::delegate(group, call);
    run_on_wire(group, for_wire(call));
  }

 private:
  struct AmongThreads : Policy<AmongThreads> {};

  static void run_on_wire(Group& group, const detail::NativeCall& call);

  static detail::NativeCall for_wire(const AllReduce& call) {
    return {.collective = Collective::all_reduce, .values = call.values, .reduce = &call.reduce};
  }
  static detail::NativeCall for_wire(const ReduceScatter& call) {
    return {Collective::reduce_scatter, call.values, call.blocks, &call.reduce};
  }
  static detail::NativeCall for_wire(const AllGather& call) {
    return {Collective::all_gather, call.values, call.blocks};
  }
  static detail::NativeCall for_wire(const Broadcast& call) {
    return {.collective = Collective::broadcast, .values = call.values, .root = call.root};
  }
};

#ifdef DLPAR_COMPILED
extern template struct Policy<Native>;
#endif

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/comm/collectives/native_impl.hpp>
#endif
