// A communicator policy builds collectives from a group's sends and receives.
#pragma once

#include <concepts>
#include <functional>
#include <string_view>

#include <dlpar/comm/collectives.hpp>
#include <dlpar/comm/direct_exchange.hpp>
#include <dlpar/comm/group.hpp>

namespace dlpar {

/// The base of a policy, `struct Mine : Policy<Mine>`. A policy has a `name`, and a static
/// `run(Group&, const X&)` for each X of collectives.hpp that it does in its own way. By default an
/// all-reduce is its reduce-scatter and then its all-gather, and the rest is exchanged directly.
template <class Self>
struct Policy {
  template <Numbers R, std::invocable<NumberOf<R>, NumberOf<R>> Combine = std::plus<>>
  static void all_reduce(Group& group, R&& values, Combine combine = {}) {
    execute(group, AllReduce{Buffer::of(values), Reduction::of<NumberOf<R>>(combine)});
  }

  template <Numbers R, std::invocable<NumberOf<R>, NumberOf<R>> Combine = std::plus<>>
  static void reduce_scatter(Group& group, R&& values, const Partition& blocks,
                             Combine combine = {}) {
    execute(group, ReduceScatter{Buffer::of(values), blocks, Reduction::of<NumberOf<R>>(combine)});
  }

  template <Numbers R>
  static void all_gather(Group& group, R&& values, const Partition& blocks) {
    execute(group, AllGather{Buffer::of(values), blocks});
  }

  template <Numbers R>
  static void broadcast(Group& group, R&& values, int root = 0) {
    execute(group, Broadcast{Buffer::of(values), root});
  }

  /// The most messages, and the most bytes, that any rank sends for a buffer of `bytes` that
  /// divides evenly. A policy that sends something else says so in its own `cost`.
  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    return detail::DirectExchange::cost(collective, ranks, bytes);
  }

  static void execute(Group& group, const AllReduce& call) { perform(group, "all_reduce", call); }

  static void execute(Group& group, const ReduceScatter& call) {
    check_blocks(group, "reduce_scatter", call.values, call.blocks);
    perform(group, "reduce_scatter", call);
  }

  static void execute(Group& group, const AllGather& call) {
    check_blocks(group, "all_gather", call.values, call.blocks);
    perform(group, "all_gather", call);
  }

  static void execute(Group& group, const Broadcast& call) {
    if (call.root < 0 || call.root >= group.size()) {
      throw Error(detail::text("broadcast: no rank ", call.root, " in a group of ", group.size()));
    }
    perform(group, "broadcast", call, call.root);
  }

 private:
  static void check_blocks(const Group& group, std::string_view operation, const Buffer& values,
                           const Partition& blocks) {
    if (blocks.parts != group.size() || blocks.width < 0 || blocks.elements() != values.count) {
      throw ShapeError(detail::text(operation, ": ", values.count, " elements on ", group.size(),
                                    " ranks do not match a partition of ", blocks.elements(),
                                    " in ", blocks.parts));
    }
  }

  template <class Call>
  static void perform(Group& group, std::string_view operation, const Call& call, int root = -1) {
    if (group.size() == 1) return;
    group.collective({.operation = operation,
                      .policy = Self::name,
                      .count = call.values.count,
                      .element_size = call.values.element_size,
                      .root = root},
                     [&] { dispatch(group, call); });
  }

  template <class Call>
  static void dispatch(Group& group, const Call& call) {
    if constexpr (requires { Self::run(group, call); }) {
      Self::run(group, call);
    } else if constexpr (std::same_as<Call, AllReduce>) {
      const Partition blocks{call.values.count, group.size()};
      dispatch(group, ReduceScatter{call.values, blocks, call.reduce});
      group.flush();
      dispatch(group, AllGather{call.values, blocks});
    } else {
      detail::DirectExchange::run(group, call);
    }
  }
};

template <class C>
concept Communicator = std::derived_from<C, Policy<C>> && requires {
  { C::name } -> std::convertible_to<std::string_view>;
};

}  // namespace dlpar
