#pragma once

#include <dlpar/core/finite.hpp>
#include <dlpar/nn/losses/loss.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
struct Errors {
  using T = typename B::Scalar;

  ConstValues<B> outputs;
  ConstValues<B> targets;
  Index width;

  DLPAR_HOST_DEVICE T operator()(Index sample, Index i) const {
    const T error = outputs[sample * width + i] - targets[sample * width + i];
    return error * error / static_cast<T>(width);
  }

  struct Derivative {
    Errors errors;
    Values<B> gradient;
    T scale;
    DLPAR_HOST_DEVICE void operator()(Index i) const {
      gradient[i] = scale * (errors.outputs[i] - errors.targets[i]);
    }
  };
};

}  // namespace detail

/// PyTorch's `MSELoss`, on targets of the output's shape. No answer counts as right.
struct MeanSquaredError {
  static constexpr std::string_view name = "MeanSquaredError";
  static constexpr bool has_accuracy = false;

  template <class Scalar>
  using Target = Scalar;

  static constexpr Shape target_shape(const Shape& output) { return output; }

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, typename B::Scalar>& pass) const {
    using T = typename B::Scalar;
    const detail::Errors<B> errors{pass.output, pass.targets, pass.width};
    backend.reduce_rows(pass.width, errors, detail::Sum{}, T{}, pass.losses);
    backend.for_each(pass.samples, detail::Fill<Values<B>>{pass.ranks, detail::infinite<T>()});
    backend.for_each(std::ssize(pass.gradient),
                     typename detail::Errors<B>::Derivative{
                         errors, pass.gradient, 2 * pass.scale / static_cast<T>(pass.width)});
  }
};

}  // namespace dlpar
