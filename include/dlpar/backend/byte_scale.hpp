// Pixels reach a device as bytes, which is a quarter of the traffic, and become scalars there.
#pragma once

#include <array>
#include <cstdint>

#include <dlpar/backend/backend.hpp>

namespace dlpar::detail {

/// A byte b of a sample's plane p stands for (b / divisor - means[p]) factors[p].
struct ByteScale {
  double divisor = 1;
  Index planes = 1;  ///< Or 3.
  std::array<double, 3> means = {0, 0, 0};
  std::array<double, 3> factors = {1, 1, 1};

  bool only_divides() const { return means == ByteScale{}.means && factors == ByteScale{}.factors; }
};

/// A matrix is a sample, and a row a plane. It rounds as the datasets do on the host.
template <Backend B>
struct ExpandBytes {
  using T = typename B::Scalar;

  typename B::template Span<const std::uint8_t> bytes;
  Values<B> values;
  ByteScale scale;
  using Arrays = ArraysOf<&ExpandBytes::bytes, &ExpandBytes::values>;

  DLPAR_HOST_DEVICE void operator()(Cell c) const {
    const T quotient = static_cast<T>(bytes[c.index]) / static_cast<T>(scale.divisor);
    values[c.index] = (quotient - of_plane(scale.means, c.row)) * of_plane(scale.factors, c.row);
  }
  /// An index that is not constant would move the array out of a GPU's registers.
  DLPAR_HOST_DEVICE static T of_plane(const std::array<double, 3>& all, Index plane) {
    return plane == 0   ? static_cast<T>(all[0])
           : plane == 1 ? static_cast<T>(all[1])
                        : static_cast<T>(all[2]);
  }
};

}  // namespace dlpar::detail
