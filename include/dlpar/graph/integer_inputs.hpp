// Integer inputs travel as scalars, so that every plan can move them. They are checked as they are
// read, so the layer that takes them may use them as indices.
#pragma once

#include <cmath>
#include <iomanip>
#include <limits>
#include <span>

#include <dlpar/graph/layer_info.hpp>

namespace dlpar::detail {

/// The bound on the network's inputs, or 0 if they are real numbers.
template <std::floating_point T>
Index integers_taken(std::span<const LayerInfo> layers) {
  constexpr Index exact = Index{1} << std::min(std::numeric_limits<T>::digits, 62);
  Index bound = 0;
  for (const LayerInfo& layer : layers) {
    if (layer.integer_inputs == 0) continue;
    if (layer.source >= 0)
      throw ShapeError(text(layer.title(), " takes integers, so it must read the network's input"));
    if (layer.integer_inputs < 0 || layer.integer_inputs > exact) {
      throw ShapeError(text(layer.title(), " takes ", layer.integer_inputs,
                            " integers, but this scalar type tells only ", exact, " apart"));
    }
    bound = bound == 0 ? layer.integer_inputs : std::min(bound, layer.integer_inputs);
  }
  return bound;
}

template <std::floating_point T>
void check_integers(Index sample, std::span<const T> input, Index bound) {
  for (const T value : input) {
    if (value >= 0 && value < static_cast<T>(bound) && value == std::floor(value)) continue;
    throw Error(text("sample ", sample, ": input ", std::setprecision(16), value,
                     " is not a whole number from 0 to ", bound - 1));
  }
}

}  // namespace dlpar::detail
