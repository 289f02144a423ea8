// Infinity and NaN by their bits, since -ffast-math folds the standard tests and constants away.
// The bits go through a volatile, or the compiler would see what they are.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <dlpar/core/host_device.hpp>

namespace dlpar::detail {

inline constexpr std::uint64_t infinity_bits = 0x7ff0'0000'0000'0000;

/// Without the sign.
template <std::floating_point T>
DLPAR_HOST_DEVICE std::uint64_t magnitude_bits(T value) {
  const volatile auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(value));
  return bits & ~(std::uint64_t{1} << 63);
}

template <std::floating_point T>
DLPAR_HOST_DEVICE bool is_finite(T value) {
  return magnitude_bits(value) < infinity_bits;
}

template <std::floating_point T>
DLPAR_HOST_DEVICE bool is_nan(T value) {
  return magnitude_bits(value) > infinity_bits;
}

template <std::floating_point T>
DLPAR_HOST_DEVICE T from_double_bits(std::uint64_t bits) {
  const volatile std::uint64_t hidden = bits;
  return static_cast<T>(std::bit_cast<double>(std::uint64_t{hidden}));
}

template <std::floating_point T>
DLPAR_HOST_DEVICE T infinite() {
  return from_double_bits<T>(infinity_bits);
}

template <std::floating_point T>
DLPAR_HOST_DEVICE T not_a_number() {
  return from_double_bits<T>(infinity_bits | std::uint64_t{1} << 51);
}

/// Whether the compiler may turn a comparison into a maximum that drops NaN.
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
inline constexpr bool comparisons_drop_nan = true;
#else
inline constexpr bool comparisons_drop_nan = false;
#endif

/// The signed integer that is as wide as a `float` or a `double`, and infinity as one.
template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
template <class T>
inline constexpr auto infinity_as_integer =
    static_cast<BitsOf<T>>(sizeof(T) == 4 ? 0x7f80'0000 : infinity_bits);

/// Where comparisons drop NaN, makes `result` NaN if `source` is. Loops over it can be vectorised.
template <std::floating_point T>
DLPAR_HOST_DEVICE void keep_nan([[maybe_unused]] T& result, [[maybe_unused]] const T& source) {
  if constexpr (comparisons_drop_nan && sizeof(T) == sizeof(BitsOf<T>)) {
    using Bits = BitsOf<T>;
    const Bits magnitude = std::bit_cast<Bits>(source) & std::numeric_limits<Bits>::max();
    const Bits ones_if_nan = (infinity_as_integer<T> - magnitude) >> (8 * sizeof(T) - 1);
    result = std::bit_cast<T>(std::bit_cast<Bits>(result) | ones_if_nan);
  }
}

/// Sets `result` to the greater of the two. NaN passes through. It is not returned, since under
/// -ffast-math clang takes no argument or returned value for NaN, and drops the test.
template <std::floating_point T>
DLPAR_HOST_DEVICE void set_at_least(T& result, const T& value, T floor) {
  T greater = value < floor ? floor : value;
  keep_nan(greater, value);
  result = greater;
}

}  // namespace dlpar::detail
