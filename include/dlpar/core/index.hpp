// Sizes and positions are signed and 64 bits wide everywhere.
#pragma once

#include <algorithm>
#include <cstdint>

namespace dlpar {

using Index = std::int64_t;

/// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool operator==(const Range&) const = default;
};

namespace detail {

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// The piece of [0, total) that starts at `begin` and is at most `length` long.
constexpr Range piece(Index begin, Index length, Index total) {
  return {begin, std::min(begin + length, total)};
}

/// Empty if they do not meet.
constexpr Range overlap(Range a, Range b) {
  const Index begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// The length that cuts `total` into as few and as equal pieces as `limit` allows.
constexpr Index even_length(Index total, Index limit) {
  return total == 0 ? 1 : ceil_div(total, ceil_div(total, limit));
}

}  // namespace detail
}  // namespace dlpar
