// A communicator policy builds collectives from a group's sends and receives.
#pragma once

#include <concepts>
#include <functional>
#include <string_view>

#include <dlpar/comm/collectives/calls.hpp>
#include <dlpar/comm/collectives/direct_exchange.hpp>
#include <dlpar/comm/collectives/gather.hpp>
#include <dlpar/comm/collectives/two_levels.hpp>
#include <dlpar/comm/group.hpp>

namespace dlpar {

namespace detail {

/// A policy that leaves all ranks' buffers on devices to another library.
template <class C>
concept DeviceLibrary = C::is_device_library;

}  // namespace detail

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
  static void reduce_scatter(Group& group, R&& values, const Blocks& blocks, Combine combine = {}) {
    execute(group, ReduceScatter{Buffer::of(values), blocks, Reduction::of<NumberOf<R>>(combine)});
  }

  template <Numbers R>
  static void all_gather(Group& group, R&& values, const Blocks& blocks) {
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

  /// The messages and bytes that must cross links one after another, which is what takes time.
  /// That is more than the `cost` if ranks take turns to send.
  static constexpr Traffic critical_path(Collective collective, int ranks, Index bytes) {
    return Self::cost(collective, ranks, bytes);
  }

  static void execute(Group& group, const AllReduce& call);

  static void execute(Group& group, const ReduceScatter& call);

  static void execute(Group& group, const AllGather& call);

  static void execute(Group& group, const Broadcast& call);

  /// The messages of a collective that has already begun, for a policy that builds on this one.
  template <class Call>
  static void delegate(Group& group, const Call& call) {
    static_assert(
        requires { Self::run(group, call); } ||
            !requires(Self policy, Call changeable) { policy.run(group, changeable); },
        "a policy's run must be static, and take (Group&, const Call&)");
    if constexpr (requires { Self::run(group, call); }) {
      Self::run(group, call);
    } else if constexpr (std::same_as<Call, AllReduce>) {
      const Partition blocks{call.values.count, group.size()};
      delegate(group, ReduceScatter{call.values, blocks, call.reduce});
      group.flush();
      delegate(group, AllGather{call.values, blocks});
    } else {
      detail::DirectExchange::run(group, call);
    }
  }

 private:
  template <class Call>
  static void perform(Group& group, const Call& call, detail::Call description) {
    if (group.size() == 1) return;
    description.policy = std::string_view(Self::name);
    description.count = call.values.count;
    description.type = call.values.type;
    description.on_device = call.values.on_device;
    group.collective(description, [&] {
      const bool library_does_all = call.values.on_device && detail::DeviceLibrary<Self>;
      if (library_does_all || !detail::has_two_levels(group)) return delegate(group, call);
      group.levels().run(call, &delegate<Call>);
    });
  }
};

// Outside the class, so that `extern template` leaves a policy's algorithms to dlpar::compiled.

template <class Self>
void Policy<Self>::execute(Group& group, const AllReduce& call) {
  perform(group, call, {.operation = "all_reduce"});
}

template <class Self>
void Policy<Self>::execute(Group& group, const ReduceScatter& call) {
  call.blocks.require("reduce_scatter", call.values.count, group.size());
  perform(group, call, {.operation = "reduce_scatter", .blocks = call.blocks.fingerprint()});
}

template <class Self>
void Policy<Self>::execute(Group& group, const AllGather& call) {
  call.blocks.require("all_gather", call.values.count, group.size());
  perform(group, call, {.operation = "all_gather", .blocks = call.blocks.fingerprint()});
}

template <class Self>
void Policy<Self>::execute(Group& group, const Broadcast& call) {
  detail::require_rank("broadcast", group, call.root);
  perform(group, call, {.operation = "broadcast", .root = call.root});
}

template <class C>
concept Communicator = std::derived_from<C, Policy<C>> && requires {
  { C::name } -> std::convertible_to<std::string_view>;
};

}  // namespace dlpar
