// A synchronous parameter server, sharded over the workers by ranges of elements. Each of p
// workers pushes every shard to its server, which reduces them in a fixed order, and then pulls
// the results. It sends as many bytes as the ring, but in two rounds and over all p (p - 1) links.
#pragma once

#include <string_view>

#include <dlpar/comm/policy.hpp>

namespace dlpar {

struct ParameterServer : Policy<ParameterServer> {
  static constexpr std::string_view name = "parameter-server";

  // The push and the pull are the direct reduce-scatter and all-gather that every policy inherits.

  /// The root pushes its shards, and all pull.
  static void run(Group& group, const Broadcast& call) {
    const AllGather pull{call.values, {call.values.count, group.size()}};
    if (group.rank() == call.root) {
      for (int i = 1; i < group.size(); ++i) {
        group.send(group.neighbour(i), pull.block(group.neighbour(i)));
      }
      group.flush();
    } else {
      group.receive(call.root, pull.block(group.rank()));
    }
    detail::DirectExchange::run(group, pull);
  }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    return Policy::cost(collective == Collective::broadcast ? Collective::all_reduce : collective,
                        ranks, bytes);
  }
};

}  // namespace dlpar
