// Elements of any type that NVIDIA's libraries take, and their rounding.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace stand_in {

/// The nearest number that has so many fewer bits.
inline float rounded(float value, int dropped_bits) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t unit = 1U << dropped_bits;
  if (value != value) return value;
  return std::bit_cast<float>((bits + unit / 2 - 1 + (bits >> dropped_bits & 1)) & -unit);
}

struct Numbers {
  double operator[](long i) const {
    if (bytes == 8) return static_cast<const double*>(data)[i];
    if (bytes == 2)
      return std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(data)[i]} << 16);
    return is_tf32 ? rounded(static_cast<const float*>(data)[i], 13)
                   : static_cast<const float*>(data)[i];
  }

  void set(long i, double value) const {
    void* const start = const_cast<void*>(data);
    const auto single = static_cast<float>(value);
    if (bytes == 8) static_cast<double*>(start)[i] = value;
    if (bytes == 4) static_cast<float*>(start)[i] = single;
    if (bytes == 2)
      static_cast<std::uint16_t*>(start)[i] =
          static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(rounded(single, 16)) >> 16);
  }

  std::vector<double> first(long count) const {
    std::vector<double> all(count);
    for (long i = 0; i < count; ++i) all[i] = (*this)[i];
    return all;
  }

  const void* data;
  int bytes;  ///< Of each. Two are a bfloat16.
  bool is_tf32 = false;
};

}  // namespace stand_in
