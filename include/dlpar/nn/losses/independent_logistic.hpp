// Each class is a logistic unit of its own, which is to say yes for the label and no for the rest:
//
//   loss = log(1 + exp(-z[label])) + sum over the other classes of log(1 + exp(z))
#pragma once

#include <cmath>

#include <dlpar/core/math.hpp>
#include <dlpar/nn/losses/classification.hpp>

namespace dlpar {

namespace detail {

struct Logistic {
  template <class Z>
  DLPAR_HOST_DEVICE static auto term(const Z& z, Index n, Index c) {
    using T = decltype(z(n, c));
    const T wrong = z(n, c) * (1 - 2 * static_cast<T>(z.is_label(n, c)));
    return softplus(wrong);
  }
  template <class Z>
  DLPAR_HOST_DEVICE static auto probability(const Z& z, Index n, Index c) {
    return math::sigmoid(z(n, c));
  }
  template <class Z>
  DLPAR_HOST_DEVICE static auto loss(const Z& z, Index n) {
    return z.sums[n];
  }
};

}  // namespace detail

/// The loss of Krizhevsky's "one weird trick", on logits and class numbers. It equals PyTorch's
/// `BCEWithLogitsLoss` on one-hot targets, summed over the classes.
struct IndependentLogistic : detail::ClassNumberLoss {
  static constexpr std::string_view name = "IndependentLogistic";

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, Index>& pass) const {
    detail::Logits<B>(backend, pass).template evaluate<detail::Logistic>(backend, pass);
  }
};

}  // namespace dlpar
