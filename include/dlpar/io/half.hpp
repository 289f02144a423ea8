// Real numbers of 16 bits, as files hold them.
#pragma once

#include <bit>
#include <cstdint>

namespace dlpar::detail {

/// A sign, 5 bits of exponent and 10 of fraction.
struct Half {
  std::uint16_t bits;

  float value() const {
    // In a float's places the exponent's bias is 112 too large, for subnormal numbers as well.
    const std::uint32_t shifted = (bits & 0x7FFFU) << 13;
    const float magnitude = (bits & 0x7C00) == 0x7C00 ? std::bit_cast<float>(shifted | 0x7F800000)
                                                      : std::bit_cast<float>(shifted) * 0x1p112F;
    return bits >> 15 == 0 ? magnitude : -magnitude;
  }
};

/// The upper half of a float.
struct Bfloat {
  std::uint16_t bits;

  float value() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16); }
};

}  // namespace dlpar::detail
