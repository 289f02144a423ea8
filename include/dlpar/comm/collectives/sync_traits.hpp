#pragma once

#include <dlpar/core/index.hpp>

namespace dlpar::detail {

/// How a policy wants gradients to become weights. By default they are all-reduced, and every
/// worker takes the same step.
struct SyncTraits {
  int servers = 0;            ///< The last ranks, which only serve and get no samples.
  bool shards_state = false;  ///< Each element's optimizer state is on one rank only.
  /// Each worker's gradient is applied by itself, so this is not SGD on the whole batch.
  bool approximate = false;
  bool in_lockstep = true;  ///< Workers finish each step together. If not, servers update later.
  Index staleness = 0;

  static constexpr SyncTraits of_servers(int dedicated) { return {dedicated, true}; }
  static constexpr SyncTraits of_asynchronous_servers(int dedicated, Index steps_ahead) {
    return {dedicated, true, true, false, steps_ahead};
  }
  static constexpr SyncTraits of_mixing() { return {.approximate = true}; }

  /// Whether new weights travel after an update.
  bool pulls() const { return shards_state || approximate; }
};

}  // namespace dlpar::detail
