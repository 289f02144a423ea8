// A parameter server that applies each worker's gradient when it arrives, so that a slow worker
// does not hold up the rest. This changes the mathematics, and runs do not repeat.
#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string_view>

#include <dlpar/comm/collectives/policy.hpp>
#include <dlpar/runtime/sync/asynchronous.hpp>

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

  constexpr detail::ExchangeTraits traits() const {
    return detail::ExchangeTraits::of_asynchronous_servers(
        options_.servers, options_.staleness.value_or(std::numeric_limits<Index>::max()));
  }

  std::unique_ptr<detail::Exchange> make_exchange(const detail::ExchangeSetup& setup) const {
    const Index staleness = traits().staleness;
    if (staleness < 0) throw Error(detail::text("the staleness cannot be ", staleness));
    return std::make_unique<detail::AsynchronousExchange>(setup, options_.servers, staleness);
  }

 private:
  AsynchronousServerOptions options_;
};

}  // namespace dlpar
