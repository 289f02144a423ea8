// Every block goes straight to the rank that needs it. A policy gets these algorithms for the
// collectives that it does not define.
#pragma once

#include <dlpar/comm/collectives/calls.hpp>
#include <dlpar/comm/group.hpp>

namespace dlpar::detail {

struct DirectExchange {
  // Each rank starts with another peer, so that nobody is everyone's first; the order of a sum
  // is still fixed.
  static void run(Group& group, const ReduceScatter& call) {
    for (int i = 1; i < group.size(); ++i) {
      group.send(group.neighbour(i), call.block(group.neighbour(i)));
    }
    for (int i = 1; i < group.size(); ++i) {
      group.receive(group.neighbour(-i), call.block(group.rank()), call.reduce);
    }
  }

  static void run(Group& group, const AllGather& call) {
    for (int i = 1; i < group.size(); ++i) group.send(group.neighbour(i), call.block(group.rank()));
    for (int i = 1; i < group.size(); ++i) {
      group.receive(group.neighbour(-i), call.block(group.neighbour(-i)));
    }
  }

  static void run(Group& group, const Broadcast& call) {
    if (group.rank() != call.root) return group.receive(call.root, call.values);
    for (int i = 1; i < group.size(); ++i) group.send(group.neighbour(i), call.values);
  }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    const Index peers = ranks - 1;
    const Traffic blocks{peers, bytes / ranks * peers};
    if (collective == Collective::broadcast) return {peers, peers * bytes};
    return collective == Collective::all_reduce ? blocks + blocks : blocks;
  }
};

/// The critical path of a policy that takes everything to a root, and then the results back.
constexpr Traffic through_root(Collective collective, int ranks, Traffic broadcast, Index bytes) {
  if (collective == Collective::broadcast) return broadcast;
  const Traffic blocks{broadcast.messages, bytes - bytes / ranks};
  return broadcast + (collective == Collective::all_reduce ? broadcast : blocks);
}

}  // namespace dlpar::detail
