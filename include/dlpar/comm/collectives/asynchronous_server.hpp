// A parameter server that applies each worker's gradient when it arrives, so that a slow worker
// does not hold up the rest. This changes the mathematics, and runs do not repeat.
#pragma once

#include <limits>
#include <optional>
#include <string_view>

#include <dlpar/comm/collectives/policy.hpp>
#include <dlpar/comm/collectives/sync_traits.hpp>

namespace dlpar {

struct AsynchronousServerOptions {
  /// Ranks that only serve, the last of the group. With none, every worker serves a shard.
  int servers = 0;
  /// If set, the weights for a worker's step c hold all gradients from before step c - staleness.
  std::optional<Index> staleness = std::nullopt;
};

class AsynchronousServer : public Policy<AsynchronousServer> {
 public:
  static constexpr std::string_view name = "asynchronous-server";

  constexpr AsynchronousServer() = default;
  constexpr explicit AsynchronousServer(const AsynchronousServerOptions& options)
      : options_(options) {}

  constexpr detail::SyncTraits traits() const {
    return detail::SyncTraits::of_asynchronous_servers(
        options_.servers, options_.staleness.value_or(std::numeric_limits<Index>::max()));
  }

 private:
  AsynchronousServerOptions options_;
};

#ifdef DLPAR_COMPILED
extern template struct Policy<AsynchronousServer>;
#endif

}  // namespace dlpar
