// The top half of a `float`: its range, with 8 significant bits.
#pragma once

#include <cstdint>
#include <cstring>

#include <dlpar/core/host_device.hpp>

namespace dlpar::detail {

/// Rounded to the nearest.
DLPAR_HOST_DEVICE inline std::uint16_t to_bfloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  std::uint16_t half = 0;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
#else
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  // Rounding could carry a NaN over into an infinity or a zero.
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return static_cast<std::uint16_t>((is_nan ? 0x7fc00000 : bits + 0x7fff + ((bits >> 16) & 1)) >>
                                    16);
#endif
}

DLPAR_HOST_DEVICE inline float from_bfloat16(std::uint16_t half) {
  const std::uint32_t bits = std::uint32_t{half} << 16;
  float value = 0;
  std::memcpy(&value, &bits, sizeof bits);
  return value;
}

/// Only for storing: all arithmetic is in `float`.
struct Bfloat16 {
  Bfloat16() = default;
  DLPAR_HOST_DEVICE Bfloat16(float value) : bits(to_bfloat16(value)) {}
  DLPAR_HOST_DEVICE operator float() const { return from_bfloat16(bits); }

  std::uint16_t bits;
};

}  // namespace dlpar::detail
