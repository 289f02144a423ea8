// loss = log(sum of exp(z)) - z[label], with the largest logit taken out first.
#pragma once

#include <cmath>

#include <dlpar/nn/classification.hpp>

namespace dlpar {

namespace detail {

struct Softmax {
  template <class Z>
  DLPAR_HOST_DEVICE static auto term(const Z& z, Index n, Index c) {
    return std::exp(z(n, c) - z.largest[n]);
  }
  template <class Z>
  DLPAR_HOST_DEVICE static auto probability(const Z& z, Index n, Index c) {
    return term(z, n, c) / z.sums[n];
  }
  template <class Z>
  DLPAR_HOST_DEVICE static auto loss(const Z& z, Index n) {
    return std::log(z.sums[n]) - (z.of_label[n] - z.largest[n]);
  }
};

}  // namespace detail

/// PyTorch's `CrossEntropyLoss`, on logits and class numbers.
struct SoftmaxCrossEntropy : detail::ClassNumberLoss {
  template <Backend B>
  void evaluate(B& backend, const LossPass<B, Index>& pass) const {
    detail::Logits<B>(backend, pass).template evaluate<detail::Softmax>(backend, pass);
  }
};

}  // namespace dlpar
