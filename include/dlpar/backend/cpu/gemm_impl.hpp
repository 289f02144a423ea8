#pragma once

#include <algorithm>

#include <dlpar/backend/cpu/gemm.hpp>
#include <dlpar/backend/cpu/kernels/relayout.hpp>
#include <dlpar/backend/cpu/product.hpp>
#include <dlpar/backend/cpu/transpose.hpp>

namespace dlpar::detail::cpu {

/// Copies a matrix to [panel of columns][row][16].
template <class T>
void pack_panels(Context<T>& context, TensorView<const T> matrix, Images<T> packed) {
  const Index rows = matrix.shape()[0];
  context.split_images(1, matrix.shape()[1], [&](Index, Range columns) {
    if (matrix.stride(1) == 1) {
      const Images<const T> from{.data = matrix.data(), .pixel_stride = matrix.stride(0)};
      return context.kernels.relayout({{1, rows}, columns, from, packed});
    }
    for (Index first = columns.begin; first < columns.end; first += panel_width) {
      const Index width = std::min(panel_width, columns.end - first);
      T* const panel = packed.at(0, 0, first);
      if (matrix.stride(0) == 1) {
        transpose(width, rows, &matrix(0, first), matrix.stride(1), panel, panel_width);
        continue;
      }
      for (Index row = 0; row < rows; ++row) {
        for (Index j = 0; j < width; ++j) panel[row * panel_width + j] = matrix(row, first + j);
      }
    }
  });
}

/// The rows of `c` are runs of memory, and the depth is positive.
template <class T>
void multiply_packed(Context<T>& context, TensorView<const T> a, TensorView<const T> b,
                     TensorView<T> c, T alpha, bool accumulate) {
  const Index rows = c.shape()[0];
  const Index columns = c.shape()[1];
  const Index depth = a.shape()[1];
  const Index block_rows = even_length(rows, Multiplication<T>::max_rows * context.team.size());
  const Index block_depth = even_length(depth, Multiplication<T>::max_depth);
  const Index block_columns = whole_panels(even_length(columns, 1024));

  auto left = Images<T>::paneled(nullptr, 1, 1, block_rows);
  auto right = Images<T>::paneled(nullptr, 1, 1, block_depth);
  const HostArray<T> left_memory(panels_in(block_depth) * left.panel_stride);
  const HostArray<T> right_memory(panels_in(block_columns) * right.panel_stride);
  left.data = left_memory.data();
  right.data = right_memory.data();

  for (Index j = 0; j < columns; j += block_columns) {
    const Range some_columns = piece(j, block_columns, columns);
    for (Index k = 0; k < depth; k += block_depth) {
      const Range depths = piece(k, block_depth, depth);
      pack_panels(context, b.slice(0, depths).slice(1, some_columns), right);
      if (alpha != 1) {
        for (T& value : right_memory.span()) value *= alpha;
      }
      for (Index i = 0; i < rows; i += block_rows) {
        const Range some_rows = piece(i, block_rows, rows);
        pack_panels(context, a.slice(0, some_rows).slice(1, depths), left);
        multiply<T>(context, {.rows = some_rows.size(),
                              .columns = some_columns.size(),
                              .depth = depths.size(),
                              .left = {left.data, Axis::strided(panel_width),
                                       Axis::paneled(left.panel_stride)},
                              .right = {right.data, right.panel_stride},
                              .result = {&c(i, j), Axis::strided(c.stride(0)), panel_width},
                              .accumulate = accumulate || k > 0});
      }
    }
  }
}

template <class T>
void gemm(Context<T>& context, TensorView<const T> a, TensorView<const T> b, TensorView<T> c,
          T alpha, T beta) {
  if (c.size() == 0) return;
  if (c.stride(1) != 1 && c.stride(0) == 1) {
    return gemm(context, b.transpose(), a.transpose(), c.transpose(), alpha, beta);
  }
  if (c.stride(1) != 1) {
    Tensor<T> packed(c);
    gemm(context, a, b, packed.view(), alpha, beta);
    return c.for_each([next = packed.begin()](T& value) mutable { value = *next++; });
  }
  const bool no_product = a.size() == 0 || alpha == 0;
  if (beta == 0 && no_product) c.for_each([](T& value) { value = 0; });
  if (beta != 0 && beta != 1) c.for_each([&](T& value) { value *= beta; });
  if (!no_product) multiply_packed(context, a, b, c, alpha, beta != 0);
}

}  // namespace dlpar::detail::cpu
