#pragma once

#include <Eigen/Core>
#include <algorithm>

#include <dlpar/backend/cpu/kernels/strip.hpp>

namespace dlpar::detail::cpu {

inline constexpr int portable_strip_width = 8;

/// A strip on Eigen, for any scalar type and any processor.
template <class T>
void run_portable_strip(const Strip<T>& strip) {
  using Row = Eigen::Array<T, portable_strip_width, 1, Eigen::DontAlign>;
  constexpr int height = 4;

  for (Index first = 0; first < strip.rows; first += height) {
    Row sums[height];
    const T* left_row[height];
    DLPAR_UNROLL
    for (int i = 0; i < height; ++i) {
      sums[i].setZero();
      // A short last tile repeats its last row and drops the copies.
      left_row[i] = strip.left + strip.left_rows[std::min(first + i, strip.rows - 1)];
    }
    for (Index k = 0; k < strip.depth; ++k) {
      const Row factors = Eigen::Map<const Row>(strip.right + k * strip.right_depth_stride);
      DLPAR_UNROLL
      for (int i = 0; i < height; ++i) sums[i] += left_row[i][strip.left_depths[k]] * factors;
    }
    for (Index i = 0; i < std::min<Index>(height, strip.rows - first); ++i) {
      Eigen::Map<Row> result(strip.result + strip.result_rows[first + i]);
      if (strip.accumulate) sums[i] += result;
      for (int j = 0; j < portable_strip_width; ++j) strip.activation.apply(sums[i][j], j);
      result = sums[i];
    }
  }
}

}  // namespace dlpar::detail::cpu
