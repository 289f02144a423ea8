#pragma once

#include <numeric>
#include <span>
#include <utility>

#include <dlpar/core/random.hpp>

namespace dlpar::detail {

/// Fills `order` with a permutation that depends on `random` alone; `std::shuffle` differs
/// between standard libraries.
inline void draw_permutation(std::span<Index> order, Random random) {
  std::iota(order.begin(), order.end(), Index{0});
  for (Index i = std::ssize(order) - 1; i > 0; --i) {
    std::swap(order[i], order[random.below(i + 1, i)]);
  }
}

}  // namespace dlpar::detail
