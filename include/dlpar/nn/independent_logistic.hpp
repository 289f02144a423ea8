// Each class is a logistic unit of its own, which is to say yes for the label and no for the rest:
//
//   loss = log(1 + exp(-z[label])) + sum over the other classes of log(1 + exp(z))
#pragma once

#include <cmath>

#include <dlpar/nn/classification.hpp>

namespace dlpar {

/// The loss of Krizhevsky's "one weird trick", on logits and class numbers. It equals PyTorch's
/// `BCEWithLogitsLoss` on one-hot targets, summed over the classes.
struct IndependentLogistic : detail::ClassNumberLoss {
  template <Backend B>
  void evaluate(B& backend, const LossPass<B, Index>& pass) const {
    using T = typename B::Scalar;
    detail::Logits<B> logits(backend, pass);
    const auto z = logits.at();
    logits.sum_and_rank([z, labels = pass.targets, first = pass.outputs.begin](Index n, Index c) {
      const T wrong = first + c == labels[n] ? -z(n, c) : z(n, c);
      return (wrong > 0 ? wrong : T{}) + std::log1p(std::exp(-std::abs(wrong)));
    });
    logits.write_gradient([z](Index n, Index c) { return 1 / (1 + std::exp(-z(n, c))); });
    backend.copy_rows(1, pass.samples, logits.sums, 0, pass.losses, 0);
  }
};

}  // namespace dlpar
