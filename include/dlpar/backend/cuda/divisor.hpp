// A GPU has no instruction for dividing integers, and kernels that find their place by division
// would spend most of their time on it. This multiplies by the reciprocal instead.
#pragma once

#include <cstdint>
#include <limits>

#include <dlpar/backend/cells.hpp>

namespace dlpar::detail::gpu {

struct Division {
  Index quotient;
  Index remainder;
};

class Divisor {
 public:
  /// Nothing may be divided by one that is 0.
  explicit Divisor(Index value)
      : value_(value),
        reciprocal_(std::numeric_limits<std::uint64_t>::max() / std::max<Index>(value, 1)) {}

  /// `number` is not negative.
  DLPAR_HOST_DEVICE Division divide(Index number) const {
    // The reciprocal is rounded down, so this is right or one too small.
    const auto guess = static_cast<Index>(high_half(number, reciprocal_));
    const Index rest = number - guess * value_;
    return rest < value_ ? Division{guess, rest} : Division{guess + 1, rest - value_};
  }

 private:
  DLPAR_HOST_DEVICE static std::uint64_t high_half(std::uint64_t a, std::uint64_t b) {
#ifdef __CUDA_ARCH__
    return __umul64hi(a, b);
#else
    return static_cast<std::uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
#endif
  }

  Index value_;
  std::uint64_t reciprocal_;
};

/// Makes a function of a flat index from one of a cell.
template <class Function>
struct AtCell {
  Function function;
  Divisor rows;
  Divisor columns;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    const Division in_row = columns.divide(i);
    const Division in_matrix = rows.divide(in_row.quotient);
    function(Cell{in_matrix.quotient, in_matrix.remainder, in_row.remainder, i});
  }
};

}  // namespace dlpar::detail::gpu
