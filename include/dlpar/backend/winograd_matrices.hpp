// Winograd's F(m, r) gets m outputs of an r-tap filter g from n = m + r - 1 products:
//
//   y = At [(G g) * (Bt d)]
//
// A and G evaluate polynomials at n points and Bt holds the Lagrange polynomials of those points
// (the Cook-Toom construction). The points come in pairs +p, -p, then 0 if n is even, then
// infinity. The rows of a pair differ only in the sign of their odd columns, which halves the work.
#pragma once

#include <array>
#include <cstdint>

namespace dlpar::detail {

inline constexpr int max_winograd_points = 9;

/// The positive points. These minimise the rounding error on a grid of sixteenths; for 6 points
/// it is less than half that of the customary 1 and 2.
constexpr std::array<double, 4> winograd_points(int count) {
  if (count <= 4) return {1};
  if (count <= 6) return {0.625, 1.5};
  if (count <= 8) return {0.5, 1, 2};
  return {0.25, 0.6875, 1.125, 2.125};
}

/// Bt, G and A. Each has a row for every point.
enum class WinogradMatrix : std::uint8_t { input, filter, output };

using WinogradRow = std::array<double, max_winograd_points>;
using WinogradRows = std::array<WinogradRow, max_winograd_points>;

/// The coefficients of the product of (x - root) over the first `count` roots but `skipped`.
constexpr WinogradRow polynomial_with(const WinogradRow& roots, int count, int skipped) {
  WinogradRow coefficients{1};
  for (int root = 0; root < count; ++root) {
    if (root == skipped) continue;
    for (int power = max_winograd_points - 1; power >= 0; --power) {
      coefficients[power] =
          (power > 0 ? coefficients[power - 1] : 0) - roots[root] * coefficients[power];
    }
  }
  return coefficients;
}

/// Only the first row of each pair is meaningful; the second is implied by it.
constexpr WinogradRows winograd_matrix(WinogradMatrix which, int points, int columns) {
  const int finite = points - 1;
  WinogradRow roots{};
  for (int row = 0; row < finite / 2 * 2; ++row) {
    roots[row] = (row % 2 == 0 ? 1 : -1) * winograd_points(points)[row / 2];
  }

  WinogradRows rows{};
  if (which == WinogradMatrix::input) {
    for (int row = 0; row < points; ++row) rows[row] = polynomial_with(roots, finite, row);
    return rows;
  }
  for (int row = 0; row < finite; ++row) {
    double value = 1;
    for (int other = 0; other < finite && which == WinogradMatrix::filter; ++other) {
      if (other != row) value /= roots[row] - roots[other];
    }
    for (int column = 0; column < columns; ++column, value *= roots[row]) rows[row][column] = value;
  }
  rows[finite][columns - 1] = 1;
  return rows;
}

}  // namespace dlpar::detail
