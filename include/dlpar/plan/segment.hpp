// The pass that finds a rank's own nodes in a pipeline, and the values that cross its two cuts. One
// that skips a segment is passed on by it.
#pragma once

#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

/// A move belongs to the layer that needs it, and so comes after a cut.
inline Index first_node_of(const ShardedGraph& sharded, int segment) {
  const Strategy& strategy = sharded.strategy;
  if (segment == 0 && strategy.segment_of(0) == 0) return 0;
  Index n = std::ssize(sharded.nodes);
  while (segment < strategy.mesh.segments &&
         (sharded.nodes[n - 1].layers.empty() ||
          sharded.nodes[n - 1].layers.begin >= (segment == 0 ? 1 : strategy.cuts[segment - 1])))
    --n;
  return n;
}

/// Those that are made before node `n`, and read by it or by a later one.
inline std::vector<Index> values_across(const ShardedGraph& sharded, Index n) {
  std::vector<Index> values;
  for (Index v = 0; v <= n; ++v) {
    if (sharded.values[v].last_reader >= n) values.push_back(v);
  }
  return values;
}

inline void find_segment(ShardedGraph& sharded) {
  for (Index n = 0; n < std::ssize(sharded.nodes); ++n) {
    for (const Index input : sharded.nodes[n].inputs) sharded.values[input].last_reader = n;
  }
  const Mesh& mesh = sharded.strategy.mesh;
  sharded.own_nodes = {first_node_of(sharded, mesh.segment),
                       first_node_of(sharded, mesh.segment + 1)};
  sharded.look_up = {0, first_node_of(sharded, 0)};
  if (!sharded.look_up.empty()) sharded.looked_up = values_across(sharded, sharded.look_up.end);
  if (mesh.segment > 0) sharded.arriving = values_across(sharded, sharded.own_nodes.begin);
  if (mesh.segment + 1 < mesh.segments)
    sharded.leaving = values_across(sharded, sharded.own_nodes.end);
}

}  // namespace dlpar::detail
