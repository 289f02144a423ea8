// A line of a Winograd transform as a list of multiply-adds. The matrices' zeros are dropped here,
// once, which takes a compiler far less time than to find them in each unrolled kernel.
#pragma once

#include <cstdint>

#include <dlpar/backend/winograd_matrices.hpp>

namespace dlpar::detail::cpu {

enum class Direction : std::uint8_t { spread, gather };

/// The steps work on numbered values: zero, then the line's inputs, then each step's result.
struct WinogradSteps {
  static constexpr int zero = 0;
  static constexpr int input(int index) { return 1 + index; }

  /// The next value is values[sum] + coefficient * values[term].
  struct Step {
    int sum = zero;
    double coefficient = 0;
    int term = 0;
  };

  int inputs = 0;
  int count = 0;
  Step steps[max_winograd_points * max_winograd_points] = {};
  int outputs[max_winograd_points] = {};  ///< Their numbers.

  /// The number of the new sum.
  constexpr int add(int sum, double coefficient, int term) {
    if (coefficient == 0 || term == zero) return sum;
    if (sum == zero && coefficient == 1) return term;
    steps[count] = {sum, coefficient, term};
    return inputs + ++count;
  }
};

/// The rows that come in pairs, of points +p and -p.
constexpr int paired_rows(int points) { return (points - 1) / 2 * 2; }

/// M x
constexpr WinogradSteps steps_to_spread(const WinogradRows& matrix, int points, int columns) {
  WinogradSteps line{.inputs = columns};
  for (int row = 0; row < points; ++row) {
    const bool paired = row < paired_rows(points);
    int even = WinogradSteps::zero;
    int odd = WinogradSteps::zero;
    for (int column = 0; column < columns; ++column) {
      int& sum = paired && column % 2 == 1 ? odd : even;
      sum = line.add(sum, matrix[row][column], WinogradSteps::input(column));
    }
    line.outputs[row] = line.add(even, 1, odd);
    if (paired) line.outputs[++row] = line.add(even, -1, odd);
  }
  return line;
}

/// Mt x
constexpr WinogradSteps steps_to_gather(const WinogradRows& matrix, int points, int columns) {
  WinogradSteps line{.inputs = points};
  int pairs[max_winograd_points] = {};  // Even columns see a pair's sum, odd ones its difference.
  for (int row = 0; row < paired_rows(points); row += 2) {
    pairs[row] = line.add(WinogradSteps::input(row), 1, WinogradSteps::input(row + 1));
    pairs[row + 1] = line.add(WinogradSteps::input(row), -1, WinogradSteps::input(row + 1));
  }
  for (int column = 0; column < columns; ++column) {
    int sum = WinogradSteps::zero;
    for (int row = paired_rows(points); row < points; ++row) {
      sum = line.add(sum, matrix[row][column], WinogradSteps::input(row));
    }
    for (int row = 0; row < paired_rows(points); row += 2) {
      sum = line.add(sum, matrix[row][column], pairs[row + column % 2]);
    }
    line.outputs[column] = sum;
  }
  return line;
}

template <WinogradMatrix Which, int Points, int Columns>
inline constexpr WinogradRows winograd_rows = winograd_matrix(Which, Points, Columns);

template <WinogradMatrix Which, Direction Way, int Points, int Columns>
inline constexpr WinogradSteps winograd_steps =
    (Way == Direction::spread ? steps_to_spread : steps_to_gather)(
        winograd_rows<Which, Points, Columns>, Points, Columns);

}  // namespace dlpar::detail::cpu
