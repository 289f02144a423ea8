#pragma once

#include <string>

#include <dlpar/core/shape.hpp>

namespace dlpar {

/// A parameter as users see it: whole, and in PyTorch's layout.
struct ParameterInfo {
  std::string name;  ///< As in PyTorch's `Sequential`: "0.weight".
  Shape shape;
  Range local_rows;     ///< The part of the first axis that this worker computes with.
  Range local_columns;  ///< And of the other axes, flattened.
  bool trained = true;  ///< By the optimizer: it is neither frozen nor a running statistic.
};

}  // namespace dlpar
