#pragma once

#include <memory>

#include <dlpar/comm/collectives/sync_traits.hpp>
#include <dlpar/runtime/sync/asynchronous.hpp>
#include <dlpar/runtime/sync/mixing.hpp>
#include <dlpar/runtime/sync/sharded.hpp>

namespace dlpar::detail {

inline std::unique_ptr<GradientSync> make_sync(const SyncTraits& traits, const SyncSetup& setup) {
  if (!traits.in_lockstep)
    return std::make_unique<AsynchronousSync>(setup, traits.servers, traits.staleness);
  if (traits.approximate) return std::make_unique<MixingSync>(setup);
  if (traits.servers > 0) return std::make_unique<ServerSync>(setup, traits.servers);
  if (traits.shards_state) return std::make_unique<ShardedSync>(setup);
  return std::make_unique<AllReduceSync>(setup);
}

}  // namespace dlpar::detail
