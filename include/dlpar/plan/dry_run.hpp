// A trainer's graph that learns nothing, and takes its backward pass on to the input.
#pragma once

#include <algorithm>
#include <vector>

#include <dlpar/graph/graph.hpp>

#include <dlpar/plan/recompute.hpp>
#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

/// Whether any of the input reaches the output as real numbers.
inline bool has_input_gradient(const Graph& graph) {
  std::vector<bool> is_real{!graph.values()[Graph::input].is_integer};
  for (const Graph::Node& node : graph.nodes()) {
    is_real.push_back(
        !graph.values()[node.output].is_integer &&
        std::ranges::any_of(node.inputs, [&](Index v) { return static_cast<bool>(is_real[v]); }));
  }
  return is_real[graph.output()];
}

/// Whole numbers have no gradient, and what leads only to them needs none.
inline void differentiate_to_input(const Graph& graph, ShardedGraph& sharded) {
  std::vector<ShardedGraph::Value>& values = sharded.values;
  values[0].needs_gradient = !graph.values()[Graph::input].is_integer;
  for (const ShardedGraph::Node& node : sharded.nodes) {
    bool& needed = values[node.output].needs_gradient = false;
    if (!node.layers.empty() && graph.values()[node.layers.end].is_integer) continue;
    for (const Index input : node.inputs) needed = needed || values[input].needs_gradient;
  }
  std::vector<bool> is_reached(values.size());
  for (Index v = std::ssize(values) - 1; v >= 0; --v) {
    values[v].needs_gradient =
        values[v].needs_gradient && (is_reached[v] || v >= sharded.loss_input());
    if (v == 0 || !values[v].needs_gradient) continue;
    for (const Index input : sharded.nodes[v - 1].inputs) is_reached[input] = true;
  }
}

/// It has the shards of `sharded`, and so can use the same weights. `graph` is frozen for
/// inference.
inline ShardedGraph dry_run_of(const Graph& graph, ShardedGraph sharded, Mode mode) {
  sharded.is_dry_run = true;
  sharded.is_deterministic = mode == Mode::inference;
  sharded.strategy.overlaps = false;
  sharded.strategy.arrangement.variable_batch.reset();
  sharded.buckets.clear();
  for (ShardedGraph::Parameter& shard : sharded.parameters) {
    shard.is_trained = false;
    shard.is_statistic = shard.is_statistic && mode == Mode::training;
    shard.bucket = -1;
  }
  if (sharded.strategy.mesh.works()) differentiate_to_input(graph, sharded);
  find_blocks(graph, sharded);
  return sharded;
}

}  // namespace dlpar::detail
