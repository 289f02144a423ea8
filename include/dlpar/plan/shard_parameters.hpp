// Decides which part of each parameter a rank holds, and which part of that it updates.
#pragma once

#include <algorithm>

#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

/// The elements that a back end stores for such weights.
using StoredSize = FunctionRef<Index(const WeightFormat&)>;

/// This rank's part of what its replicas divide.
inline Range own_part(const ShardedGraph::Parameter& shard, const Strategy& strategy) {
  if (!shard.replicas || !strategy.sync.shards_state) return {0, shard.size};
  const Mesh& mesh = strategy.mesh;
  const Axis axis = *shard.replicas;
  if (axis == Axis::replica || mesh.servers == 0)
    return Partition{shard.size, mesh.along(axis).count}[mesh.rank_on(axis)];
  return mesh.works() ? Range{} : Partition{shard.size, mesh.servers}[mesh.rank - mesh.workers];
}

/// To gather a bias or a norm's weight would take longer than its memory is worth.
inline bool is_worth_gathering(const ParameterSpec& spec) {
  constexpr Index largest_whole_vector = 100'000;
  return spec.change != Change::by_forward_pass &&
         (spec.shape.rank() > 1 || spec.shape[0] > largest_whole_vector);
}

inline void note_use(ShardedGraph::Parameter& owner, Index use, int segment, const Mesh& mesh) {
  if (owner.segments.empty() || owner.segments.back() != segment) owner.segments.push_back(segment);
  if (segment == mesh.segment) owner.uses = {owner.uses.empty() ? use : owner.uses.begin, use + 1};
}

/// A split layer's parameters have the rows of its outputs; but if it is split by inputs, its first
/// has their columns of all rows. A table's inputs are its rows.
inline void shard_parameters(const Graph& graph, ShardedGraph& sharded, StoredSize stored_size) {
  const Strategy& strategy = sharded.strategy;
  for (const Graph::Parameter& parameter : graph.parameters()) {
    const Shape& shape = parameter.spec.shape;
    const bool is_split = strategy.is_split(parameter.node);
    const Index number = std::ssize(sharded.parameters);
    sharded.parameters.push_back(
        {.rows = {0, is_split ? 0 : shape[0]},
         .columns = {0, shape.without_first().elements()},
         .is_trained = parameter.spec.change == Change::by_optimizer && !parameter.owner,
         .is_split = is_split,
         .is_statistic = parameter.spec.change == Change::by_forward_pass,
         .owner = parameter.owner.value_or(number),
         .is_table = graph.layers()[parameter.node].divisible == Divisible::table_rows});
    note_use(sharded.parameters[parameter.owner.value_or(number)], number,
             strategy.segment_of(parameter.node), strategy.mesh);
  }
  for (const ShardedGraph::Node& node : sharded.nodes) {
    for (Index p = node.parameters.begin; p < node.parameters.end; ++p) {
      ShardedGraph::Parameter& shard = sharded.parameters[p];
      if (p == node.parameters.begin && sharded.is_split_by_inputs(node) && !shard.is_table) {
        shard.rows = {0, graph.parameters()[p].spec.shape[0]};
        shard.columns = sharded.input_of(node).features();
      } else if (shard.is_split) {
        shard.rows = node.rows;
      }
    }
  }
  for (std::size_t p = 0; p < sharded.parameters.size(); ++p) {
    ShardedGraph::Parameter& shard = sharded.parameters[p];
    const ParameterSpec& spec = graph.parameters()[p].spec;
    if (shard.is_statistic && shard.segments.size() > 1) {
      throw Error(text(
          graph.parameters()[p].name,
          " is a running statistic that several stages would share; cut elsewhere, or freeze it"));
    }
    if (sharded.parameters[shard.owner].uses.empty()) shard.rows = {};
    const Index rows = shard.rows.size();
    const bool has_whole_rows = shard.columns.size() == spec.shape.without_first().elements();
    shard.format = {spec.role,
                    has_whole_rows ? spec.shape.with(0, rows) : Shape{rows, shard.columns.size()},
                    std::max<Index>(spec.groups * rows / std::max<Index>(spec.shape[0], 1), 1)};
    shard.size = stored_size(shard.format);
    const Axis axis = shard.is_split ? Axis::replica : Axis::segment;
    if (strategy.mesh.along(axis).count > 1) shard.replicas = axis;
    if (graph.parameters()[p].owner) continue;
    shard.is_gathered = shard.replicas && strategy.arrangement.sharding == Sharding::weights &&
                        is_worth_gathering(spec);
    if (shard.is_trained) shard.served = own_part(shard, strategy);
    shard.summed = strategy.mesh.works() ? Range{0, shard.size} : shard.served;
    shard.stored = shard.is_gathered ? own_part(shard, strategy) : shard.summed;
  }
}

/// The weights and the optimizer's state, unless that is offloaded.
inline double parameter_bytes(const ShardedGraph& sharded) {
  const Circumstances& circumstances = sharded.strategy.circumstances;
  const int states = circumstances.offloads ? 0 : circumstances.optimizer_states;
  double scalars = 0;
  for (const ShardedGraph::Parameter& shard : sharded.parameters) {
    scalars += static_cast<double>(shard.stored.size()) +
               states * static_cast<double>(shard.served.size());
  }
  return scalars * static_cast<double>(circumstances.scalar_bytes);
}

}  // namespace dlpar::detail
