// Each of p ranks talks only to its two neighbours. An all-reduce of n bytes takes 2 (p - 1)
// messages and 2 n (p - 1) / p bytes from each, the fewest bytes possible: best for long buffers.
#pragma once

#include <string_view>

#include <dlpar/comm/collectives/policy.hpp>

namespace dlpar {

struct Ring : Policy<Ring> {
  static constexpr std::string_view name = "ring";

  /// A block starts just after its owner and collects every rank's share on its way round.
  static void run(Group& group, const ReduceScatter& call) {
    for (int hop = 1; hop < group.size(); ++hop) {
      group.send(group.neighbour(1), call.block(group.neighbour(-hop)));
      group.receive(group.neighbour(-1), call.block(group.neighbour(-hop - 1)), call.reduce);
    }
  }

  static void run(Group& group, const AllGather& call) {
    for (int hop = 1; hop < group.size(); ++hop) {
      group.send(group.neighbour(1), call.block(group.neighbour(1 - hop)));
      group.receive(group.neighbour(-1), call.block(group.neighbour(-hop)));
    }
  }

  static void run(Group& group, const Broadcast& call) {
    if (group.rank() != call.root) group.receive(group.neighbour(-1), call.values);
    if (group.neighbour(1) != call.root) group.send(group.neighbour(1), call.values);
  }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    if (collective == Collective::broadcast && ranks > 1) return {1, bytes};
    return Policy::cost(collective, ranks, bytes);
  }

  static constexpr Traffic critical_path(Collective collective, int ranks, Index bytes) {
    return Policy::cost(collective, ranks, bytes);
  }
};

#ifdef DLPAR_COMPILED
extern template struct Policy<Ring>;
#endif

}  // namespace dlpar
