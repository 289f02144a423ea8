// Real numbers of 16 bits, as files hold them.
#pragma once

#include <bit>
#include <cstdint>

namespace dlpar::detail {

/// A sign, 5 bits of exponent and 10 of fraction.
struct Half {
  std::uint16_t bits;

  float value() const {
    const std::uint32_t magnitude = bits & 0x7FFFU;
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    // Subnormal numbers go by integers, since -ffast-math makes the processor take them for zero.
    if (magnitude < 0x0400) {
      const float small = static_cast<float>(magnitude) * 0x1p-24F;
      return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(small));
    }
    // A float's exponent has a bias that is 112 larger. Infinity and NaN have all its bits set.
    const std::uint32_t rebias = magnitude < 0x7C00 ? 112 : 224;
    return std::bit_cast<float>(sign | ((magnitude << 13) + (rebias << 23)));
  }
};

/// The upper half of a float.
struct Bfloat {
  std::uint16_t bits;

  float value() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16); }
};

}  // namespace dlpar::detail
