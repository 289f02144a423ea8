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
    // MPI checks nothing, and cannot tell whom it waits for. Our own messages do both.
    group.meet();
    group.flush();
    detail::Membership& self = group.membership();
    const auto run_on = [&](const Buffer& host) {
      detail::NativeCall native = for_wire(call);
      native.values = host;
      self.endpoint.job().wire()->run_native(self.members, native, [&](FunctionRef<bool()> done) {
        self.endpoint.wait_for_transfer(self.members[group.neighbour(1)], done);
      });
    };
    if (!call.values.on_device) return run_on(call.values);
    detail::DevicePort& port = self.endpoint.port();
    const Buffer host = port.stage(call.values);
    run_on(host);
    port.copy(call.values, host.data);  // Queued before anything else is staged there.
  }

 private:
  struct AmongThreads : Policy<AmongThreads> {};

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

}  // namespace dlpar
