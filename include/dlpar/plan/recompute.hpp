// The pass that finds the blocks to recompute: those that are marked, and those that would need the
// least memory (Chen et al., 2016). Every rank of a segment finds the same, since a block may
// communicate.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

/// A layer that is fused with earlier ones goes with the first of them.
inline std::vector<Range> marked_blocks(const Graph& graph, const ShardedGraph& sharded) {
  std::vector<Range> blocks;
  std::optional<Index> open;
  for (Index n = sharded.own_nodes.begin; n < sharded.own_nodes.end; ++n) {
    const Range layers = sharded.nodes[n].layers;
    if (layers.empty()) continue;
    const std::optional<Index> mark = graph.layers()[layers.begin].recomputed_from;
    if (mark && mark != open) blocks.push_back({n, n});
    if (mark) blocks.back().end = n + 1;
    open = mark;
  }
  return blocks;
}

/// While a block runs backward, memory holds all that it keeps and the inputs of the blocks before.
/// Sizes are a rough count of elements for one sample.
class BlockChooser {
 public:
  BlockChooser(const Graph& graph, const ShardedGraph& sharded) : nodes_(sharded.own_nodes) {
    const Strategy& strategy = sharded.strategy;
    if (strategy.mesh.makes_outputs())
      nodes_.end = sharded.loss_input() - (sharded.streams_logits ? 1 : 0);
    while (!nodes_.empty() && !sharded.runs_backward(sharded.nodes[nodes_.begin])) ++nodes_.begin;
    in_flight_ = strategy.in_flight(strategy.mesh.segment, strategy.circumstances.micro_batches);
    kept_before_.assign(sharded.values.size() + 1, 0);
    across_.assign(sharded.values.size() + 1, 0);
    for (Index v = 0; v < std::ssize(sharded.values); ++v) {
      const ShardedGraph::Value& value = sharded.values[v];
      const double size = static_cast<double>(value.shard.sample.elements()) *
                          (value.shard.is_part() ? 1 : value.shard.members);
      across_[v] += size + (v > 0 ? across_[v - 1] : 0);
      across_[std::max(value.last_reader, v) + 1] -= size;
      if (v == 0) continue;
      double copies = 1;
      for (const LayerWithEpilogue& fused : sharded.nodes[v - 1].fused) {
        const Index layer = fused.layers.begin;
        if (layer > sharded.nodes[v - 1].layers.begin && !graph.layers()[layer].joins()) ++copies;
      }
      kept_before_[v] = kept_before_[v - 1] + copies * size;
    }
  }

  std::vector<Range> choose() const {
    constexpr double step = 1.02;
    if (nodes_.empty()) return {};
    double peak = 1;
    for (Index n = nodes_.begin; n < nodes_.end; ++n) peak = std::max(peak, kept({n, n + 1}));
    std::vector<Range> blocks;
    for (; blocks.empty(); peak *= step) blocks = within(peak);
    // Unless other micro-batches come between, the last would be computed twice in a row.
    if (in_flight_ == 1) blocks.pop_back();
    return blocks;
  }

 private:
  double kept(Range block) const { return kept_before_[block.end] - kept_before_[block.begin]; }

  /// None if that cannot be done.
  std::vector<Range> within(double peak) const {
    // For each node: the least that the inputs up to a block that begins there can take, and
    // where the block before then begins.
    std::vector<double> inputs(nodes_.end + 1, std::numeric_limits<double>::max());
    std::vector<Index> earlier(nodes_.end + 1, -1);
    inputs[nodes_.begin] = 0;
    for (Index end = nodes_.begin + 1; end <= nodes_.end; ++end) {
      for (Index begin = end - 1; begin >= nodes_.begin && kept({begin, end}) <= peak; --begin) {
        if (inputs[begin] > peak - kept({begin, end})) continue;
        if (earlier[end] >= 0 && inputs[begin] > inputs[earlier[end]]) continue;
        earlier[end] = begin;
        inputs[end] = inputs[begin] + static_cast<double>(in_flight_) * across_[end];
      }
    }
    std::vector<Range> blocks;
    for (Index end = nodes_.end; earlier[end] >= 0; end = earlier[end])
      blocks.push_back({earlier[end], end});
    std::reverse(blocks.begin(), blocks.end());
    return blocks;
  }

  Range nodes_;
  Index in_flight_;
  std::vector<double> kept_before_;  // each node, like the next
  std::vector<double> across_;       // the values that are made before it, and read from it on
};

inline void find_blocks(const Graph& graph, ShardedGraph& sharded) {
  sharded.marked_blocks = marked_blocks(graph, sharded);
  const MemoryOptions& wishes = sharded.strategy.circumstances.memory;
  if (sharded.strategy.mesh.works() && (wishes.recompute || wishes.budget_bytes))
    sharded.chosen_blocks = BlockChooser(graph, sharded).choose();
}

}  // namespace dlpar::detail
