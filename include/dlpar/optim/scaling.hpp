// The two rules of "One weird trick" for an optimizer whose batch grows k times.
#pragma once

#include <cmath>
#include <concepts>

#include <dlpar/core/error.hpp>
#include <dlpar/core/finite.hpp>

namespace dlpar {

template <class O>
concept HasRateAndDecay = requires(O optimizer) {
  optimizer.lr = 1.0;
  optimizer.weight_decay = 1.0;
};

namespace detail {

inline double checked_growth(double k) {
  if (is_finite(k) && k > 0) return k;
  throw Error(text("a batch cannot grow ", k, " times"));
}

}  // namespace detail

/// k times the rate, and the same decay. It worked better in the paper's experiments.
template <HasRateAndDecay O>
O scale_linearly(O optimizer, double k) {
  optimizer.lr *= detail::checked_growth(k);
  return optimizer;
}

/// sqrt(k) times the rate, which keeps the variance of a step, and the decay with which one step
/// shrinks the weights as much as k did.
template <HasRateAndDecay O>
O scale_by_square_root(O optimizer, double k) {
  const double shrinkage =
      -std::expm1(detail::checked_growth(k) * std::log1p(-optimizer.lr * optimizer.weight_decay));
  optimizer.lr *= std::sqrt(k);
  if (optimizer.lr > 0) optimizer.weight_decay = shrinkage / optimizer.lr;
  return optimizer;
}

}  // namespace dlpar
