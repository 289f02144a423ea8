// ZeRO-3's part of a program. A node's weights are gathered into the arena just before it runs,
// with overlap while the node before does, and their memory is free again after its last
// instruction.
#pragma once

#include <optional>
#include <vector>

#include <dlpar/plan/program_writer.hpp>
#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

class WeightScheduler {
 public:
  WeightScheduler(const ShardedGraph& graph, ProgramWriter& out)
      : graph_(graph), out_(out), copies_(graph.parameters.size()) {}

  /// Before each program.
  void restart() { copies_.assign(copies_.size(), {}); }

  bool gathers_for(Index n, bool is_backward) const {
    const Range parameters = graph_.nodes[n].parameters;
    for (Index use = parameters.begin; use < parameters.end; ++use) {
      if (is_needed(use, is_backward)) return true;
    }
    return false;
  }

  /// The first of these nodes whose forward pass gathers weights.
  std::optional<Index> next_in(Range nodes) const {
    for (Index n = nodes.begin; n < nodes.end; ++n) {
      if (gathers_for(n, false)) return n;
    }
    return std::nullopt;
  }

  void prefetch_next_in(Range nodes) {
    if (const std::optional<Index> n = next_in(nodes)) prefetch(*n, false);
  }

  void prefetch(Index n, bool is_backward) {
    if (graph_.strategy.overlaps) fetch(n, is_backward);
  }

  void require(Index n, bool is_backward) {
    fetch(n, is_backward);
    const Range parameters = graph_.nodes[n].parameters;
    for (Index use = parameters.begin; use < parameters.end; ++use)
      out_.wait_for(copies_[use].instruction);
  }

  /// To the instruction that was just emitted.
  void add_operands(Index n) {
    const Range parameters = graph_.nodes[n].parameters;
    for (Index use = parameters.begin; use < parameters.end; ++use) {
      if (is_present(copies_[use].whole)) out_.reads(Role::weights, copies_[use].whole, use);
    }
  }

  void release(Index n) {
    const Range parameters = graph_.nodes[n].parameters;
    for (Index use = parameters.begin; use < parameters.end; ++use) copies_[use] = {};
  }

  /// Of a parameter as it is now, whether or not it is sharded.
  Operand copy_of(Index p, Lane lane = Lane::main) {
    const Operand whole = out_.allocate(Role::weights, p, graph_.parameters[p].size);
    out_.emit({Operation::gather_weights, p, false, lane}).writes(Role::weights, whole);
    return whole;
  }

 private:
  struct Copy {
    Operand whole = {};
    Index instruction = ProgramWriter::none;  ///< That must be waited for.
  };

  /// A table's gradient does not depend on the table.
  bool is_needed(Index use, bool is_backward) const {
    const ShardedGraph::Parameter& shard = graph_.parameters[use];
    return graph_.parameters[shard.owner].is_gathered && !(is_backward && shard.is_table);
  }

  void fetch(Index n, bool is_backward) {
    const bool overlaps = graph_.strategy.overlaps;
    const Range parameters = graph_.nodes[n].parameters;
    for (Index use = parameters.begin; use < parameters.end; ++use) {
      Copy& copy = copies_[use];
      if (!is_needed(use, is_backward) || is_present(copy.whole)) continue;
      copy.whole = copy_of(graph_.parameters[use].owner, overlaps ? Lane::background : Lane::main);
      if (overlaps) copy.instruction = out_.last_in_background();
    }
  }

  const ShardedGraph& graph_;
  ProgramWriter& out_;
  std::vector<Copy> copies_;  // for each parameter
};

}  // namespace dlpar::detail
