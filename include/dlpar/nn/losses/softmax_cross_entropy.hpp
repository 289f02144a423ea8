// loss = log(sum of exp(z)) - z[label], with the largest logit taken out first.
#pragma once

#include <cmath>

#include <dlpar/core/math.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/nn/losses/classification.hpp>

namespace dlpar {

namespace detail {

struct Softmax {
  template <class Z>
  DLPAR_HOST_DEVICE static auto term(const Z& z, Index n, Index c) {
    return math::exp(z(n, c) - z.largest[n]);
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
struct SoftmaxCrossEntropy {
  static constexpr std::string_view name = "SoftmaxCrossEntropy";

  // Not a base class, which compilers miss in `{.label_smoothing = 0.1}`.
  template <class Scalar>
  using Target = Index;
  static constexpr bool takes_split_outputs = true;
  static constexpr auto check_target = &detail::ClassNumberLoss::check_target;

  double label_smoothing = 0;

  std::string settings() const {
    return detail::list_settings({{"label_smoothing", label_smoothing}});
  }

  constexpr Shape target_shape(const Shape& output) const {
    if (!(label_smoothing >= 0 && label_smoothing <= 1))
      throw Error("label_smoothing must be from 0 to 1");
    return detail::ClassNumberLoss::target_shape(output);
  }
  template <Backend B>
  void evaluate(B& backend, const LossPass<B, Index>& pass) const {
    detail::Logits<B>(backend, pass, label_smoothing)
        .template evaluate<detail::Softmax>(backend, pass);
  }
};

}  // namespace dlpar
