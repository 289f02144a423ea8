// Smooth functions of each element. ReLU, which other layers absorb, is in relu.hpp.
#pragma once

#include <cmath>
#include <numbers>

#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {
namespace detail {

template <Backend B, class Function>
class ActivationStage final : public Stage<B> {
 public:
  explicit ActivationStage(B& backend) : backend_(backend) {}

  Needs prepare(const Workload& /*workload*/) override {
    return {.reads_input = !Function::slope_is_of_output,
            .reads_output = Function::slope_is_of_output};
  }

  void forward(const Pass<B>& pass) override {
    backend_.for_each(std::ssize(pass.output), Forward{pass.input, pass.output});
  }

  void backward(const Pass<B>& pass) override {
    const ConstValues<B> output = pass.output;
    backend_.for_each(std::ssize(pass.input_gradient),
                      Backward{Function::slope_is_of_output ? output : pass.input,
                               pass.output_gradient, pass.input_gradient});
  }

  struct Forward {
    ConstValues<B> x;
    Values<B> y;
    DLPAR_HOST_DEVICE void operator()(Index i) const { y[i] = Function::value(x[i]); }
  };

  struct Backward {
    ConstValues<B> at;
    ConstValues<B> dy;
    Values<B> dx;
    DLPAR_HOST_DEVICE void operator()(Index i) const { dx[i] = dy[i] * Function::slope(at[i]); }
  };

 private:
  B& backend_;
};

struct GeluFunction {
  static constexpr std::string_view name = "GELU";
  static constexpr bool slope_is_of_output = false;

  /// The normal distribution's.
  template <class T>
  DLPAR_HOST_DEVICE static T below(T x) {
    return std::erfc(-x * static_cast<T>(std::numbers::sqrt2 / 2)) / 2;
  }
  template <class T>
  DLPAR_HOST_DEVICE static T value(T x) {
    return x * below(x);
  }
  template <class T>
  DLPAR_HOST_DEVICE static T slope(T x) {
    constexpr auto peak = static_cast<T>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    return below(x) + x * peak * std::exp(-x * x / 2);
  }
};

struct TanhFunction {
  static constexpr std::string_view name = "Tanh";
  static constexpr bool slope_is_of_output = true;

  template <class T>
  DLPAR_HOST_DEVICE static T value(T x) {
    return std::tanh(x);
  }
  template <class T>
  DLPAR_HOST_DEVICE static T slope(T y) {
    return 1 - y * y;
  }
};

struct SigmoidFunction {
  static constexpr std::string_view name = "Sigmoid";
  static constexpr bool slope_is_of_output = true;

  template <class T>
  DLPAR_HOST_DEVICE static T value(T x) {
    return 1 / (1 + std::exp(-x));
  }
  template <class T>
  DLPAR_HOST_DEVICE static T slope(T y) {
    return y * (1 - y);
  }
};

template <class Function>
struct ActivationLayer {
  static constexpr std::string_view name = Function::name;
  static constexpr Divisible divisible = Divisible::channelwise;

  static constexpr Shape output_shape(const Shape& input) { return input; }
  static constexpr Index flops(const Shape& input) { return input.elements(); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<ActivationStage<B, Function>>(setup.backend);
  }
};

}  // namespace detail

/// The exact one, which is PyTorch's default.
using GELU = detail::ActivationLayer<detail::GeluFunction>;
using Tanh = detail::ActivationLayer<detail::TanhFunction>;
using Sigmoid = detail::ActivationLayer<detail::SigmoidFunction>;

}  // namespace dlpar
