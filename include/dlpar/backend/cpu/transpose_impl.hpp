#pragma once

#include <concepts>

#include <dlpar/backend/cpu/kernels/simd.hpp>
#include <dlpar/backend/cpu/transpose.hpp>

namespace dlpar::detail::cpu {

/// Compilers turn these constructors into shuffles that every processor has.
inline void transpose_4x4(const float* from, Index from_stride, float* to, Index to_stride) {
  using Vector = Simd<float, 16>::Vector;
  Vector rows[4];
  DLPAR_UNROLL
  for (int i = 0; i < 4; ++i) load(rows[i], from + i * from_stride);
  const auto& [a, b, c, d] = rows;
  const Vector ab_low{a[0], b[0], a[1], b[1]};
  const Vector ab_high{a[2], b[2], a[3], b[3]};
  const Vector cd_low{c[0], d[0], c[1], d[1]};
  const Vector cd_high{c[2], d[2], c[3], d[3]};
  store(to, Vector{ab_low[0], ab_low[1], cd_low[0], cd_low[1]});
  store(to + to_stride, Vector{ab_low[2], ab_low[3], cd_low[2], cd_low[3]});
  store(to + 2 * to_stride, Vector{ab_high[0], ab_high[1], cd_high[0], cd_high[1]});
  store(to + 3 * to_stride, Vector{ab_high[2], ab_high[3], cd_high[2], cd_high[3]});
}

template <class T>
void transpose(Index rows, Index columns, const T* from, Index from_stride, T* to,
               Index to_stride) {
  const auto one_by_one = [&](Range some_rows, Range some_columns) {
    for (Index i = some_rows.begin; i < some_rows.end; ++i) {
      for (Index j = some_columns.begin; j < some_columns.end; ++j) {
        to[j * to_stride + i] = from[i * from_stride + j];
      }
    }
  };
  Index block_rows = 0;
  if constexpr (std::same_as<T, float>) {
    block_rows = rows / 4 * 4;
    const Index block_columns = columns / 4 * 4;
    for (Index j = 0; j < block_columns; j += 4) {
      for (Index i = 0; i < block_rows; i += 4) {
        transpose_4x4(from + i * from_stride + j, from_stride, to + j * to_stride + i, to_stride);
      }
    }
    one_by_one({0, block_rows}, {block_columns, columns});
  }
  constexpr Index columns_in_cache = 256;
  for (Index j = 0; j < columns && block_rows < rows; j += columns_in_cache) {
    one_by_one({block_rows, rows}, piece(j, columns_in_cache, columns));
  }
}

}  // namespace dlpar::detail::cpu
