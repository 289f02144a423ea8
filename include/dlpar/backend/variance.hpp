#pragma once

#include <dlpar/core/finite.hpp>

namespace dlpar::detail {

/// From the means of the distance from a rough mean, and of its square. It is NaN if that has
/// overflowed: an infinite variance would give zeros, and so a loss that looks healthy.
template <std::floating_point T>
DLPAR_HOST_DEVICE T variance_from(T distance, T square) {
  if (!is_finite(square)) return not_a_number<T>();
  const T variance = square - distance * distance;
  return variance < 0 ? T{} : variance;
}

}  // namespace dlpar::detail
