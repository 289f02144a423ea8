// loss = log(sum of exp(z)) - z[label], with the largest logit taken out first.
#pragma once

#include <cmath>
#include <functional>

#include <dlpar/nn/loss.hpp>

namespace dlpar {

/// PyTorch's `CrossEntropyLoss`, on logits and class numbers.
struct SoftmaxCrossEntropy {
  template <class Scalar>
  using Target = Index;

  static constexpr Shape target_shape(const Shape& output) {
    if (output.rank() != 1) {
      throw ShapeError(detail::text("SoftmaxCrossEntropy needs a flat output, not ", output));
    }
    return {};
  }

  static void check_target(const Shape& output, std::span<const Index> label) {
    if (label[0] < 0 || label[0] >= output[0]) {
      throw Error(detail::text("label ", label[0], " is not a class from 0 to ", output[0] - 1));
    }
  }

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, Index>& pass) const {
    using T = typename B::Scalar;
    const Index classes = pass.outputs;
    const auto labels = pass.targets;
    const auto logit = [z = pass.output, classes](Index n, Index c) { return z[n * classes + c]; };
    const auto largest = pass.scratch;
    const auto odds = [=](Index n, Index c) { return std::exp(logit(n, c) - largest[n]); };
    const auto total = pass.losses;

    backend.reduce_rows(classes, logit, [](T a, T b) { return a < b ? b : a; }, largest);
    backend.reduce_rows(classes, odds, std::plus<T>{}, total);
    backend.for_each(std::ssize(pass.gradient),
                     [=, dz = pass.gradient, scale = pass.scale](Index i) {
                       const Index n = i / classes;
                       const Index c = i % classes;
                       dz[i] = scale * (odds(n, c) / total[n] - static_cast<T>(c == labels[n]));
                     });
    backend.for_each(pass.samples, [=, losses = pass.losses](Index n) {
      losses[n] = std::log(total[n]) - (logit(n, labels[n]) - largest[n]);
    });

    // Of equal logits the first is the prediction. NaN is never right.
    const auto yields_to_label = [=](Index n, Index c) {
      const T own = logit(n, labels[n]);
      return static_cast<T>(c < labels[n] ? logit(n, c) < own : logit(n, c) <= own);
    };
    backend.reduce_rows(classes, yields_to_label, std::multiplies<T>{}, pass.hits);
  }
};

}  // namespace dlpar
