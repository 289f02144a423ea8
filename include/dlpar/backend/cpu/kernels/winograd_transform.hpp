// The six transforms of Winograd convolution are one kernel. With a matrix M of
// winograd_matrices.hpp, a tile X is spread to the points as M X Mt, or gathered from them as
// Mt X M. Each backward transform is the adjoint of a forward one:
//
//              input     filter    output
//   forward    spread    spread    gather
//   backward   gather    gather    spread
#pragma once

#include <concepts>
#include <dlpar/backend/cpu/kernels/simd.hpp>
#include <dlpar/backend/winograd_matrices.hpp>

namespace dlpar::detail::cpu {

/// Square tiles, `step` apart, whose elements are panels.
template <class T>
struct Tiles {
  T* data = nullptr;
  Index row_stride = 0;
  Index column_stride = 0;
  Index step = 0;

  template <std::same_as<const T> U>
    requires(!std::is_const_v<T>)
  operator Tiles<U>() const {
    return {data, row_stride, column_stride, step};
  }
};

template <class T>
struct TileRun {
  Tiles<const T> from;
  Tiles<T> to;
  Index count = 0;
  Activation<T> activation = {};  ///< Only for gathering outputs.
};

enum class Direction : std::uint8_t { spread, gather };

template <class T, WinogradMatrix Which, Direction Way, int Points, int Columns>
struct WinogradTransform {
  const TileRun<T>& tiles;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    const TileRun<T> all = tiles;
    for (Index tile = 0; tile < all.count; ++tile) {
      for (int lane = 0; lane < panel_width; lane += S::lanes) {
        transform<typename S::Vector>(all, all.from.data + tile * all.from.step + lane,
                                      all.to.data + tile * all.to.step + lane, lane);
      }
    }
  }

 private:
  static constexpr WinogradRows matrix = winograd_matrix(Which, Points, Columns);
  static constexpr int paired_rows = (Points - 1) / 2 * 2;
  static constexpr bool gathers = Way == Direction::gather;
  /// At the points a tile lies in more streams than the processor's own prefetcher follows.
  static constexpr Index ahead = panel_width;
  static constexpr int from_size = gathers ? Points : Columns;
  static constexpr int to_size = gathers ? Columns : Points;

  template <class V>
  DLPAR_ALWAYS_INLINE static void transform(const TileRun<T>& all, const T* from, T* to, int lane) {
    V half_done[to_size][from_size];
    for (int column = 0; column < from_size; ++column, from += all.from.column_stride) {
      V in[from_size];
      V out[to_size];
      DLPAR_UNROLL
      for (int i = 0; i < from_size; ++i) {
        load(in[i], from + i * all.from.row_stride);
        if constexpr (gathers) __builtin_prefetch(from + i * all.from.row_stride + ahead);
      }
      transform_line(in, out);
      DLPAR_UNROLL
      for (int i = 0; i < to_size; ++i) half_done[i][column] = out[i];
    }
    for (int row = 0; row < to_size; ++row, to += all.to.row_stride) {
      V out[to_size];
      transform_line(half_done[row], out);
      DLPAR_UNROLL
      for (int j = 0; j < to_size; ++j) {
        T* const element = to + j * all.to.column_stride;
        // Input tiles overlap, so their gradients add up.
        if constexpr (gathers && Which == WinogradMatrix::input) load_add(out[j], element);
        if constexpr (gathers && Which == WinogradMatrix::output)
          all.activation.apply(out[j], lane);
        store(element, out[j]);
        if constexpr (!gathers) __builtin_prefetch(element + ahead, 1);
      }
    }
  }

  // Unrolled, the coefficients are constants: zeros drop out and ones cost no multiplication.
  // Sums start from -0, the only value that a compiler may leave out of an addition.
  template <class V>
  DLPAR_ALWAYS_INLINE static void add_term(V& sum, double coefficient, const V& value) {
    if (coefficient != 0) sum += static_cast<T>(coefficient) * value;
  }

  template <class V>
  DLPAR_ALWAYS_INLINE static void transform_line(const V (&in)[Columns], V (&out)[Points])
    requires(!gathers)
  {
    DLPAR_UNROLL
    for (int row = 0; row < Points; ++row) {
      const bool paired = row < paired_rows;
      if (paired && row % 2 == 1) continue;
      V even = -V{};
      V odd = -V{};
      DLPAR_UNROLL
      for (int column = 0; column < Columns; ++column) {
        if (paired && column % 2 == 1) {
          add_term(odd, matrix[row][column], in[column]);
        } else {
          add_term(even, matrix[row][column], in[column]);
        }
      }
      out[row] = even + odd;
      if (paired) out[row + 1] = even - odd;
    }
  }

  template <class V>
  DLPAR_ALWAYS_INLINE static void transform_line(const V (&in)[Points], V (&out)[Columns])
    requires(gathers)
  {
    DLPAR_UNROLL
    for (int column = 0; column < Columns; ++column) {
      V sum = -V{};
      DLPAR_UNROLL
      for (int row = paired_rows; row < Points; ++row) add_term(sum, matrix[row][column], in[row]);
      DLPAR_UNROLL
      for (int row = 0; row < paired_rows; row += 2) {
        const V pair = column % 2 == 0 ? in[row] + in[row + 1] : in[row] - in[row + 1];
        add_term(sum, matrix[row][column], pair);
      }
      out[column] = sum;
    }
  }
};

}  // namespace dlpar::detail::cpu
