#pragma once

#include <algorithm>

#include <dlpar/backend/cpu/kernels/strip.hpp>

namespace dlpar::detail::cpu {

inline constexpr int portable_strip_width = 8;

/// A strip for any scalar type and any processor, with one small tile.
template <class T, class S>
void run_portable_strip(const Strip<T>& strip) {
  using Vector = typename S::Vector;
  constexpr int height = 4;
  constexpr int vectors = portable_strip_width / S::lanes;

  for (Index first = 0; first < strip.rows; first += height) {
    Vector sums[height][vectors] = {};
    const T* left_row[height];
    DLPAR_UNROLL
    for (int i = 0; i < height; ++i) {
      // A short last tile repeats its last row and drops the copies.
      left_row[i] = strip.left + strip.left_rows[std::min(first + i, strip.rows - 1)];
    }
    for (Index k = 0; k < strip.depth; ++k) {
      DLPAR_UNROLL
      for (int v = 0; v < vectors; ++v) {
        Vector factor;
        load(factor, strip.right + k * strip.right_depth_stride + v * S::lanes);
        DLPAR_UNROLL
        for (int i = 0; i < height; ++i) sums[i][v] += left_row[i][strip.left_depths[k]] * factor;
      }
    }
    for (Index i = 0; i < std::min<Index>(height, strip.rows - first); ++i) {
      T* const result = strip.result + strip.result_rows[first + i];
      for (int v = 0; v < vectors; ++v) {
        Vector sum = sums[i][v];
        if (strip.accumulate) load_add(sum, result + v * S::lanes);
        strip.activation.apply(sum, v * S::lanes);
        store(result + v * S::lanes, sum);
      }
    }
  }
}

}  // namespace dlpar::detail::cpu
