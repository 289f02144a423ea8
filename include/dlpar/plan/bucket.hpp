// Groups gradients for sending, last layer first, since that is the order in which they are made.
#pragma once

#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

/// Padded layouts go first, which keeps them aligned without any gaps to send.
inline void lay_out_bucket(ShardedGraph::Bucket& bucket, ShardedGraph& sharded) {
  constexpr Index cache_line = 16;
  for (const bool padded : {true, false}) {
    for (const Index p : bucket.parameters) {
      ShardedGraph::Parameter& shard = sharded.parameters[p];
      if ((shard.summed.size() % cache_line == 0) != padded) continue;
      shard.offset = bucket.size;
      bucket.size += shard.summed.size();
    }
  }
}

/// A bucket is full at the first end of a layer with enough bytes. It never reaches across the
/// first layer of a pass. A gradient that is not sent has a bucket to itself, and so has that of a
/// tied weight, which is begun early.
inline void bucket_gradients(const Graph& graph, ShardedGraph& sharded, Cadence cadence) {
  const Strategy& strategy = sharded.strategy;
  const Circumstances& circumstances = strategy.circumstances;
  const Index enough = circumstances.communication.bucket_bytes / circumstances.scalar_bytes;
  const Index first_bucket = std::ssize(sharded.buckets);
  // A larger gradient costs more to store than to apply in launches of its own.
  constexpr Index most_for_one_launch = Index{4} << 20;
  Index filled = 0;

  const auto is_shared = [&](Index p) { return sharded.parameters[p].is_shared(); };
  const auto fits_last_bucket = [&](Index p) {
    if (std::ssize(sharded.buckets) == first_bucket) return false;
    const ShardedGraph::Bucket& open = sharded.buckets.back();
    if (!open.replicas || sharded.parameters[p].replicas != open.replicas) return false;
    if (is_shared(p) || is_shared(open.parameters.back())) return false;
    const Index layer = graph.parameters()[p].node;
    const Index last = graph.parameters()[open.parameters.back()].node;
    const Index boundary = strategy.first_in_passes;
    return layer == last || (filled < enough && (layer < boundary) == (last < boundary));
  };

  for (Index p = std::ssize(sharded.parameters) - 1; p >= 0; --p) {
    ShardedGraph::Parameter& shard = sharded.parameters[p];
    if (!shard.is_trained || shard.uses.empty() || sharded.cadence_of(p) != cadence) continue;
    if (!fits_last_bucket(p)) {
      const bool streams = shard.comes_in_pieces() && !shard.replicas &&
                           shard.segments.size() == 1 && !circumstances.needs_norms &&
                           !circumstances.reproducible &&
                           (!strategy.updates_together() || shard.size > most_for_one_launch);
      sharded.buckets.push_back({{}, shard.replicas, cadence, streams});
      filled = 0;
    }
    sharded.buckets.back().parameters.push_back(p);
    shard.bucket = std::ssize(sharded.buckets) - 1;
    filled += shard.size;
  }
  for (Index b = first_bucket; b < std::ssize(sharded.buckets); ++b)
    lay_out_bucket(sharded.buckets[b], sharded);
}

}  // namespace dlpar::detail
