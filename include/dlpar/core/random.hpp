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
