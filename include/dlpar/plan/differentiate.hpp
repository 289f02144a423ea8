// There is no tape. A layer has a written backward pass, and a redistribution's is its adjoint, so
// all that is left to decide is which of them must run.
#pragma once

#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

/// Only what depends on a trained parameter needs a gradient.
inline void differentiate(ShardedGraph& sharded) {
  for (const ShardedGraph::Node& node : sharded.nodes) {
    bool& needed = sharded.values[node.output].needs_gradient;
    for (const Index input : node.inputs) needed = needed || sharded.values[input].needs_gradient;
    for (Index p = node.parameters.begin; p < node.parameters.end; ++p)
      needed = needed || sharded.parameters[sharded.parameters[p].owner].is_trained;
  }
}

}  // namespace dlpar::detail
