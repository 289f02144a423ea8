// Counter-based random numbers: a value is a hash of a key and an index, so any worker can draw
// any element, in any order, and get what every other worker would get.
#pragma once

#include <cstdint>

#include <dlpar/core/index.hpp>

namespace dlpar {

class Random {
 public:
  constexpr explicit Random(std::uint64_t seed = 0) : key_(mix(seed + golden_ratio)) {}

  /// An independent sequence for a step, a layer or any other number.
  constexpr Random fork(Index branch) const { return Random(~bits(branch)); }

  constexpr std::uint64_t bits(Index index) const {
    return mix(key_ + golden_ratio * static_cast<std::uint64_t>(index));
  }

  /// Uniform in [0, 1), with 24 bits so that `float` and `double` runs draw equal values.
  constexpr float uniform(Index index) const {
    return static_cast<float>(static_cast<std::int32_t>(bits(index) >> 40)) * 0x1p-24F;
  }

  /// Nearly normal, with mean 0 and variance 1: the sum of twelve uniform numbers, with its tails
  /// corrected (Cornish and Fisher). A logarithm or a cosine would differ between machines.
  constexpr double normal(Index index) const {
    std::int64_t sum = 0;
    for (Index draw = 3 * index; draw < 3 * index + 3; ++draw) {
      const std::uint64_t four = bits(draw);
      for (int shift = 0; shift < 64; shift += 16)
        sum += static_cast<std::int64_t>(four >> shift & 0xFFFF);
    }
    const double x = static_cast<double>(sum - 6 * 0xFFFF) * 0x1p-16;
    return x * (237 + x * x) / 240;
  }

  /// Uniform in [0, bound). The bias, bound / 2^64, is too small to matter.
  constexpr Index below(Index bound, Index index) const {
    return static_cast<Index>(bits(index) % static_cast<std::uint64_t>(bound));
  }

 private:
  static constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;

  // The SplitMix64 finaliser.
  static constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  std::uint64_t key_;
};

}  // namespace dlpar
