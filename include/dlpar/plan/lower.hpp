// The passes that do not depend on the batch, in order. `StepScheduler` and `MemoryPlan` follow.
#pragma once

#include <dlpar/plan/bucket.hpp>
#include <dlpar/plan/differentiate.hpp>
#include <dlpar/plan/recompute.hpp>
#include <dlpar/plan/segment.hpp>
#include <dlpar/plan/shard_parameters.hpp>
#include <dlpar/plan/shard_values.hpp>

namespace dlpar::detail {

inline ShardedGraph lower(const Graph& graph, const Strategy& strategy, StoredSize stored_size) {
  ShardedGraph sharded{strategy};
  sharded.loss = graph.loss().value_or(Graph::Loss{});
  if (strategy.mesh.works()) ValueSharder(graph, sharded).run(Fuser(graph, strategy).run());
  find_segment(sharded);
  shard_parameters(graph, sharded, stored_size);
  differentiate(sharded);
  find_blocks(graph, sharded);
  bucket_gradients(graph, sharded, Cadence::each_step);
  bucket_gradients(graph, sharded, Cadence::each_pass);
  return sharded;
}

}  // namespace dlpar::detail
