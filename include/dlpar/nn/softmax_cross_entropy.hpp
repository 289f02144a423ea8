// loss = log(sum of exp(z)) - z[label], with the largest logit taken out first.
#pragma once

#include <cmath>

#include <dlpar/nn/classification.hpp>

namespace dlpar {

/// PyTorch's `CrossEntropyLoss`, on logits and class numbers.
struct SoftmaxCrossEntropy : detail::ClassNumberLoss {
  template <Backend B>
  void evaluate(B& backend, const LossPass<B, Index>& pass) const {
    detail::Logits<B> logits(backend, pass);
    const auto largest = logits.largest;
    const auto total = logits.sums;
    const auto odds = [z = logits.at(), largest](Index n, Index c) {
      return std::exp(z(n, c) - largest[n]);
    };
    logits.sum_and_rank(odds);
    logits.write_gradient([=](Index n, Index c) { return odds(n, c) / total[n]; });
    backend.for_each(pass.samples, [=, own = logits.of_label, losses = pass.losses](Index n) {
      losses[n] = std::log(total[n]) - (own[n] - largest[n]);
    });
  }
};

}  // namespace dlpar
