// A synchronous parameter server, sharded by ranges of elements. Each of p workers pushes every
// shard to its server, which reduces them in a fixed order, and then pulls the results. It sends as
// many bytes as the ring, but in two rounds and over all p (p - 1) links.
//
// In a trainer a server also keeps the optimizer's state for its shard, and what is pulled is the
// new weights.
#pragma once

#include <string_view>

#include <dlpar/comm/collectives/policy.hpp>
#include <dlpar/comm/collectives/sync_traits.hpp>

namespace dlpar {

struct ParameterServerOptions {
  /// Ranks that only serve, the last of the group. With none, every worker serves a shard.
  int servers = 0;
};

class ParameterServer : public Policy<ParameterServer> {
 public:
  static constexpr std::string_view name = "parameter-server";

  constexpr ParameterServer() = default;
  constexpr explicit ParameterServer(const ParameterServerOptions& options) : options_(options) {}

  constexpr detail::SyncTraits traits() const {
    return detail::SyncTraits::of_servers(options_.servers);
  }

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

 private:
  ParameterServerOptions options_;
};

#ifdef DLPAR_COMPILED
extern template struct Policy<ParameterServer>;
#endif

}  // namespace dlpar
