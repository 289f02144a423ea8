// Tests for infinity and NaN that look at the bits, since -ffast-math folds the standard ones away.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

namespace dlpar::detail {

inline constexpr std::uint64_t infinity_bits = 0x7ff0'0000'0000'0000;

/// Without the sign. Through a volatile, or the compiler would see what is being asked.
template <std::floating_point T>
std::uint64_t magnitude_bits(T value) {
  const volatile auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(value));
  return bits & ~(std::uint64_t{1} << 63);
}

template <std::floating_point T>
bool is_finite(T value) {
  return magnitude_bits(value) < infinity_bits;
}

template <std::floating_point T>
bool is_nan(T value) {
  return magnitude_bits(value) > infinity_bits;
}

}  // namespace dlpar::detail
