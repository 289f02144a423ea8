// Winograd's transforms along one axis. The points are always the same twelve, so two kernels serve
// every number of taps: one spreads a line to the points as M x, and one gathers it as Mt x.
#pragma once

#include <algorithm>
#include <array>

#include <dlpar/backend/cpu/kernels/simd.hpp>
#include <dlpar/backend/winograd_matrices.hpp>

namespace dlpar::detail::cpu {

inline constexpr int line_points = 12;
inline constexpr int line_pairs = line_points / 2;

/// [column][positive point]. For the negative one, odd columns change their sign.
template <class T>
using LineMatrix = std::array<std::array<T, line_pairs>, line_points>;

template <class T>
constexpr LineMatrix<T> line_matrix_of(WinogradMatrix which) {
  // These minimise the rounding error on a grid of sixteenths. It is then that of F(6 x 6, 3 x 3).
  constexpr std::array<double, line_pairs> points{0.1875, 0.5, 0.875, 1.1875, 1.875, 5.25};
  LineMatrix<T> matrix{};
  for (int pair = 0; pair < line_pairs; ++pair) {
    const double point = points[pair];
    // The product of (x - root) over all other points, and its value at this one.
    std::array<double, line_points> lagrange{point, 1};
    double value = 2 * point;
    for (const double other : points) {
      if (other == point) continue;
      for (int power = line_points - 1; power >= 0; --power)
        lagrange[power] = (power >= 2 ? lagrange[power - 2] : 0) - other * other * lagrange[power];
      value *= point * point - other * other;
    }
    double power = which == WinogradMatrix::filter ? 1 / value : 1;
    for (int column = 0; column < line_points; ++column, power *= point)
      matrix[column][pair] =
          static_cast<T>(which == WinogradMatrix::input ? lagrange[column] : power);
  }
  return matrix;
}

template <class T, WinogradMatrix Which>
inline constexpr LineMatrix<T> line_matrix = line_matrix_of<T>(Which);

/// Lines whose elements are panels. Column c of line i is at place `first + i * advance + c`.
template <class T>
struct LineRun {
  const LineMatrix<T>* matrix;
  Index count;
  Index columns;
  T* values;
  Index start;  ///< The offset of the first line's first column, which need not exist.
  Index column_stride;
  Index line_stride;
  Index first;
  Index advance;
  Index places;  ///< Outside 0 to this, columns are zeros and are not written.
  T* points;     ///< Those of successive lines are adjacent.
  Index point_stride;
  Activation<T> activation = {};
  bool accumulate = false;
};

template <class T, bool Gathers>
struct LineTransform {
  const LineRun<T>& lines;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    const LineRun<T> all = lines;
    for (Index line = 0; line < all.count; ++line) {
      const Index place = all.first + line * all.advance;
      const Range columns{std::max<Index>(-place, 0), std::min(all.columns, all.places - place)};
      for (int lane = 0; lane < panel_width; lane += S::lanes) {
        T* const points = all.points + line * panel_width + lane;
        const Index start = all.start + line * all.line_stride + lane;
        if constexpr (Gathers) {
          gather<typename S::Vector>(all, columns, start, points, lane);
        } else {
          spread<typename S::Vector>(all, columns, start, points);
        }
      }
    }
  }

 private:
  template <class V>
  DLPAR_ALWAYS_INLINE static void spread(const LineRun<T>& all, Range columns, Index start,
                                         T* points) {
    V sums[2][line_pairs] = {};
    DLPAR_UNROLL
    for (int parity = 0; parity < 2; ++parity) {
      for (Index c = columns.begin + ((columns.begin + parity) & 1); c < columns.end; c += 2) {
        V value;
        load(value, all.values + (start + c * all.column_stride));
        DLPAR_UNROLL
        for (int pair = 0; pair < line_pairs; ++pair)
          sums[parity][pair] += (*all.matrix)[c][pair] * value;
      }
    }
    DLPAR_UNROLL
    for (Index pair = 0; pair < line_pairs; ++pair) {
      store(points + 2 * pair * all.point_stride, V(sums[0][pair] + sums[1][pair]));
      store(points + (2 * pair + 1) * all.point_stride, V(sums[0][pair] - sums[1][pair]));
    }
  }

  template <class V>
  DLPAR_ALWAYS_INLINE static void gather(const LineRun<T>& all, Range columns, Index start,
                                         const T* points, int lane) {
    V terms[2][line_pairs];
    DLPAR_UNROLL
    for (Index pair = 0; pair < line_pairs; ++pair) {
      V positive;
      V negative;
      load(positive, points + 2 * pair * all.point_stride);
      load(negative, points + (2 * pair + 1) * all.point_stride);
      terms[0][pair] = positive + negative;
      terms[1][pair] = positive - negative;
    }
    DLPAR_UNROLL
    for (int parity = 0; parity < 2; ++parity) {
      for (Index c = columns.begin + ((columns.begin + parity) & 1); c < columns.end; c += 2) {
        T* const to = all.values + (start + c * all.column_stride);
        V sum = (*all.matrix)[c][0] * terms[parity][0];
        DLPAR_UNROLL
        for (int pair = 1; pair < line_pairs; ++pair)
          sum += (*all.matrix)[c][pair] * terms[parity][pair];
        if (all.accumulate) load_add(sum, to);
        all.activation.apply(sum, lane);
        store(to, sum);
      }
    }
  }
};

}  // namespace dlpar::detail::cpu
