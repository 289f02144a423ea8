// Loops that know their row and column without dividing. A batch of channels-last images is a
// stack with a matrix for each sample, a row for each pixel and a column for each channel.
#pragma once

#include <array>
#include <tuple>
#include <type_traits>

#include <dlpar/core/host_device.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar {

/// Dense row-major matrices, one after another.
struct Stack {
  Index matrices = 1;
  Index rows = 1;
  Index columns = 1;

  constexpr Index size() const { return matrices * rows * columns; }
};

struct Cell {
  Index matrix;
  Index row;
  Index column;
  Index index;  ///< In the whole stack.
};

namespace detail {

/// How many numbers a term of `sum_columns` has.
template <class Term>
inline constexpr Index term_width = std::tuple_size_v<std::invoke_result_t<Term, Cell>>;

/// The term that sums a stack as it is.
template <class Span>
struct CellValue {
  Span values;

  DLPAR_HOST_DEVICE std::array<typename Span::value_type, 1> operator()(Cell cell) const {
    return {values[cell.index]};
  }
};

}  // namespace detail
}  // namespace dlpar
