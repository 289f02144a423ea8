// Where the placement changes, a value moves. Each move's backward pass is its adjoint:
//
//                             forward           backward
//   a part     -> replicated  all-gather        reduce-scatter
//   partial    -> a part      reduce-scatter    all-gather
//   a part     -> another     all-to-all        all-to-all
//   replicated -> a part      slice             pad with zeros
#pragma once

#include <dlpar/plan/program.hpp>
#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

struct Move {
  Move(const ShardedGraph& graph, const ShardedGraph::Node& node, bool backward)
      : from(backward ? graph.output_of(node).of_gradient() : graph.input_of(node)),
        to(backward ? graph.input_of(node).of_gradient() : graph.output_of(node)),
        is_backward(backward) {}

  Operation operation() const {
    if (from.is(Distribution::partial)) return Operation::reduce_scatter;
    if (from.is(Distribution::replicated)) return Operation::slice;
    if (to.is(Distribution::replicated)) return Operation::all_gather;
    return to.is(Distribution::partial) ? Operation::pad : Operation::all_to_all;
  }

  /// Blocks of rows, one after another, are already the whole matrix. Only a gradient may be
  /// spoilt by a reduction.
  bool works_in_place() const {
    if (operation() == Operation::all_gather) return from.has_some_rows();
    return is_backward && to.has_some_rows();
  }

  /// For packing what travels.
  Index scratch(Index batch) const {
    if (operation() == Operation::slice || operation() == Operation::pad) return 0;
    if (operation() == Operation::all_to_all)
      return from.region(batch).size() + to.region(batch).size();
    return works_in_place() ? 0 : batch * from.sample.elements();
  }

  Shard from;
  Shard to;
  bool is_backward;
};

}  // namespace dlpar::detail
