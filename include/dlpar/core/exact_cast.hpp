#pragma once

#include <cmath>
#include <concepts>

#include <dlpar/core/error.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>

namespace dlpar::detail {

/// A class number that has travelled as a real number is not rounded.
template <class To, std::floating_point From>
To exactly(From value) {
  if constexpr (std::integral<To>) {
    constexpr From beyond = From{1LL << 31};
    if (!is_finite(value) || std::abs(value) >= beyond ||
        static_cast<From>(static_cast<To>(value)) != value)
      throw Error(
          text("label ", short_text(static_cast<double>(value), 9), " is not a class number"));
  }
  return static_cast<To>(value);
}

}  // namespace dlpar::detail
