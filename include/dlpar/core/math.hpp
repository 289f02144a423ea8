// Elementary functions for the body of a `for_each`. Those of the standard library are calls, which
// keep a loop from being vectorised. For `float` on a CPU these are straight lines of arithmetic,
// good to a few units in the last place. Otherwise they are the standard ones.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <numbers>

#include <dlpar/core/finite.hpp>

#define DLPAR_MATH DLPAR_HOST_DEVICE __attribute__((always_inline)) inline

namespace dlpar::detail {

template <class T>
inline constexpr bool has_own_math =
#ifdef __CUDA_ARCH__
    false;
#else
    std::same_as<T, float>;
#endif

// Choices are made on bits. g++ turns a choice between floats into branches, and -ffast-math
// takes their comparisons for granted.

DLPAR_MATH std::int32_t bits_of(float x) { return std::bit_cast<std::int32_t>(x); }
DLPAR_MATH float float_of(std::int32_t bits) { return std::bit_cast<float>(bits); }
DLPAR_MATH std::int32_t magnitude_of(float x) { return bits_of(x) & 0x7fff'ffff; }
DLPAR_MATH std::int32_t sign_of(float x) { return bits_of(x) & ~0x7fff'ffff; }
/// All ones if so. Neither may be negative.
DLPAR_MATH std::int32_t is_below(std::int32_t a, std::int32_t b) { return (a - b) >> 31; }
DLPAR_MATH std::int32_t ones_if_nan(float x) {
  return is_below(infinity_as_integer<float>, magnitude_of(x));
}
DLPAR_MATH float choose(std::int32_t mask, float if_set, float otherwise) {
  return float_of((bits_of(if_set) & mask) | (bits_of(otherwise) & ~mask));
}

/// |x|, but at most `limit`, which NaN also gives.
DLPAR_MATH float magnitude_up_to(float x, float limit) {
  const std::int32_t excess = magnitude_of(x) - bits_of(limit);
  return float_of(bits_of(limit) + (excess & excess >> 31));
}

/// From the constant term on. Each set below minimises the largest relative error on its range.
template <class... Rest>
DLPAR_MATH float polynomial([[maybe_unused]] float x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return first + x * polynomial(x, rest...);
  }
}

DLPAR_MATH float two_to_the(std::int32_t power) { return float_of((power + 127) << 23); }

/// ln 2 in two parts, of which the first times a small integer is exact.
inline constexpr float ln2_high = 355.0F / 512;
inline constexpr float ln2_low = -2.12194440e-4F;

/// e^x = 2^power (1 + excess)
struct Exponential {
  std::int32_t power;
  float excess;
};

/// For |x| up to a few hundred.
DLPAR_MATH Exponential split_exp(float x) {
  constexpr float rounder = 0x1.8p23F;  // A sum with it has no bits for a fraction.
  const std::int32_t power = bits_of(x * std::numbers::log2e_v<float> + rounder) - bits_of(rounder);
  const auto n = static_cast<float>(power);
  const float r = x - n * ln2_high - n * ln2_low;
  return {
      power,
      r + r * r * polynomial(r, 0.5F, 0.166665435F, 0.0416668952F, 0.0083665736F, 0.00139037718F)};
}

/// The standard normal distribution at one place.
template <class T>
struct Normal {
  T below;  ///< The probability of a smaller value.
  T density;
};

/// The two share one exponential. Beyond 13 deviations the tail counts as zero.
template <std::floating_point T>
DLPAR_MATH Normal<T> normal_at(T x) {
  constexpr auto peak = static_cast<T>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  if constexpr (has_own_math<T>) {
    constexpr float far = 13;
    const float distance = magnitude_up_to(x, far);
    const auto [power, excess] = split_exp(-0.5F * distance * distance);
    const float bell = (1 + excess) * float_of(bits_of(two_to_the(power)) &
                                               is_below(bits_of(distance), bits_of(far)));
    const float t = 1 / (1 + 0.3125F * distance);
    // Even and odd terms apart, so that neither waits for the other.
    const float even = polynomial(t * t, 0.124633111F, 0.105385356F, -0.0498852953F, -0.19959949F,
                                  -0.00686742458F);
    const float odd = polynomial(t * t, 0.125453681F, 0.123490587F, 0.209861308F, 0.067528218F);
    const float tail = bell * (t * (even + t * odd));
    return {choose(bits_of(x) >> 31, tail, 1 - tail), peak * bell};
  } else {
    return {std::erfc(-x * static_cast<T>(std::numbers::sqrt2 / 2)) / 2,
            peak * std::exp(-x * x / 2)};
  }
}

/// A sigmoid that does not follow its tail below e^-80, and so takes a third less time.
template <std::floating_point T>
DLPAR_MATH T gate_of(T x) {
  if constexpr (has_own_math<T>) {
    const auto [power, excess] = split_exp(float_of(bits_of(magnitude_up_to(x, 80)) | sign_of(-x)));
    const float scale = two_to_the(power);
    return float_of(bits_of(1 / (scale * excess + (scale + 1))) | ones_if_nan(x));
  } else {
    return 1 / (1 + std::exp(-x));
  }
}

}  // namespace dlpar::detail

namespace dlpar::math {

template <std::floating_point T>
DLPAR_MATH T exp(T x) {
  if constexpr (detail::has_own_math<T>) {
    using namespace detail;
    const auto [power, excess] = split_exp(float_of(bits_of(magnitude_up_to(x, 105)) | sign_of(x)));
    // In two factors, each of which is normal, so that the result can overflow and underflow.
    const float half_way = (1 + excess) * two_to_the(power >> 1);
    return float_of(bits_of(half_way) | ones_if_nan(x)) * two_to_the(power - (power >> 1));
  } else {
    return std::exp(x);
  }
}

template <std::floating_point T>
DLPAR_MATH T log(T x) {
  if constexpr (detail::has_own_math<T>) {
    using namespace detail;
    constexpr std::int32_t infinity = infinity_as_integer<float>;
    const std::int32_t magnitude = magnitude_of(x);
    // A subnormal number is its bits, as an integer, times 2^-149.
    const std::int32_t is_tiny = is_below(magnitude, 1 << 23);
    const std::int32_t bits =
        bits_of(choose(is_tiny, static_cast<float>(magnitude), float_of(magnitude)));
    // x = 2^n m, with m from 1 / sqrt 2 to sqrt 2, and log m = 2 atanh s.
    const std::int32_t power = (bits - bits_of(std::numbers::sqrt2_v<float> / 2)) >> 23;
    const float f = float_of((bits & 0x7f'ffff) | ((bits >> 23) - power) << 23) - 1;
    const float s = f / (2 + f);
    const float rest = s * s * polynomial(s * s, 0.666667759F, 0.399775952F, 0.298704296F);
    const auto n = static_cast<float>(power - (is_tiny & 149));
    const float usual = n * ln2_high + (f - (s * (f - rest) - n * ln2_low));
    const float positive = choose(is_below(magnitude, infinity), usual, x);
    return choose(is_below(magnitude, 1), float_of(infinity | ~0x7fff'ffff),
                  float_of(bits_of(positive) | bits_of(x) >> 31));
  } else {
    return std::log(x);
  }
}

template <std::floating_point T>
DLPAR_MATH T tanh(T x) {
  if constexpr (detail::has_own_math<T>) {
    using namespace detail;
    const auto [power, excess] = split_exp(2 * magnitude_up_to(x, 10));
    const float less_one = two_to_the(power) * excess + (two_to_the(power) - 1);
    return float_of(bits_of(less_one / (less_one + 2)) | sign_of(x) | ones_if_nan(x));
  } else {
    return std::tanh(x);
  }
}

/// 1 / (1 + e^-x)
template <std::floating_point T>
DLPAR_MATH T sigmoid(T x) {
  if constexpr (detail::has_own_math<T>) {
    using namespace detail;
    const float small = exp(float_of(bits_of(x) | ~0x7fff'ffff));
    return choose(bits_of(x) >> 31, small, 1) / (1 + small);
  } else {
    return 1 / (1 + std::exp(-x));
  }
}

template <std::floating_point T>
DLPAR_MATH T erf(T x) {
  if constexpr (detail::has_own_math<T>) {
    using namespace detail;
    const float a = magnitude_up_to(x, 5);
    const float near =
        a + a * polynomial(a * a, 0.128379166F, -0.37612626F, 0.112835854F, -0.0268538129F,
                           0.00518832775F, -0.000801019371F, 7.85386146e-05F);
    const float far = 1 - 2 * normal_at(-std::numbers::sqrt2_v<float> * a).below;
    return float_of(bits_of(choose(is_below(bits_of(a), bits_of(1)), near, far)) | sign_of(x) |
                    ones_if_nan(x));
  } else {
    return std::erf(x);
  }
}

/// By Newton's method. g++ does not vectorise `std::sqrt`, which must set `errno`.
template <std::floating_point T>
DLPAR_MATH T sqrt(T x) {
  if constexpr (detail::has_own_math<T>) {
    using namespace detail;
    // Small numbers are scaled, or the last correction would underflow.
    const std::int32_t is_small = is_below(magnitude_of(x), bits_of(0x1p-64F));
    const float a = float_of(magnitude_of(x)) * two_to_the(is_small & 64);
    float inverse = float_of(0x5f37'5a86 - (bits_of(a) >> 1));  // Halves the exponent.
    inverse *= 1.5F - (0.5F * a * inverse) * inverse;
    inverse *= 1.5F - (0.5F * a * inverse) * inverse;
    const float rough = a * inverse;
    const float root = (rough + 0.5F * inverse * (a - rough * rough)) * two_to_the(is_small & -32);
    const std::int32_t is_negative = (bits_of(x) >> 31) & is_below(0, magnitude_of(x));
    return float_of(bits_of(choose(is_below(bits_of(a), infinity_as_integer<float>), root, a)) |
                    sign_of(x) | is_negative);
  } else {
    return std::sqrt(x);
  }
}

}  // namespace dlpar::math

namespace dlpar::detail {

/// log(1 + e^x)
template <std::floating_point T>
DLPAR_MATH T softplus(T x) {
  if constexpr (has_own_math<T>) {
    const float small = math::exp(-std::abs(x));
    const float sum = 1 + small;
    // The last term puts back what the sum has rounded away.
    return choose(bits_of(x) >> 31, 0, x) + (math::log(sum) + (small - (sum - 1)) / sum);
  } else {
    return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
  }
}

}  // namespace dlpar::detail
