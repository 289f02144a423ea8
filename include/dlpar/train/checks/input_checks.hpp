// What a trainer and a model both refuse.
#pragma once

#include <algorithm>

#include <dlpar/graph/graph.hpp>
#include <dlpar/nn/blocks/input_layout.hpp>

namespace dlpar::detail {

inline void check_inputs(const char* operation, Index batch, const Shape& wanted,
                         const Shape& given) {
  if (batch < 1) throw Error(text(operation, ": the batch must be positive, not ", batch));
  if (given == wanted) return;
  throw ShapeError(text(operation, ": the network takes samples of ", wanted, ", but the data has ",
                        given, layout_hint(wanted, given)));
}

/// Integer inputs travel as scalars.
inline void check_integer_inputs(const Graph& graph, const AnyBackend& backend) {
  const Index exact = Index{1} << std::min(backend.digits, 53);
  for (const LayerInfo& layer : graph.layers()) {
    if (layer.integer_inputs >= 0 && layer.integer_inputs <= exact) continue;
    throw ShapeError(text(layer.title(), " takes ", layer.integer_inputs,
                          " integers, but this scalar type tells only ", exact, " apart"));
  }
}

}  // namespace dlpar::detail
