// Smooth functions of each element. ReLU, which other layers absorb, is in relu.hpp.
#pragma once

#include <dlpar/core/math.hpp>
#include <dlpar/nn/layers/activation_stage.hpp>

namespace dlpar {
namespace detail {

struct SmoothFunction {
  static constexpr bool is_compute_bound = true;
};

struct GeluFunction : SmoothFunction {
  static constexpr std::string_view name = "GELU";

  template <std::floating_point T>
  DLPAR_HOST_DEVICE static void set(T& y, T& slope, const T& x) {
    const Normal<T> normal = normal_at(x);
    slope = normal.below + x * normal.density;
    y = x * normal.below;
  }
};

struct SiluFunction : SmoothFunction {
  static constexpr std::string_view name = "SiLU";

  template <std::floating_point T>
  DLPAR_HOST_DEVICE static void set(T& y, T& slope, const T& x) {
    const T gate = math::sigmoid(x);
    slope = gate + x * gate * (1 - gate);
    y = x * gate;
  }
};

struct TanhFunction : SmoothFunction {
  static constexpr std::string_view name = "Tanh";

  template <std::floating_point T>
  DLPAR_HOST_DEVICE static void set(T& y, const T& x) {
    y = math::tanh(x);
  }
  template <std::floating_point T>
  DLPAR_HOST_DEVICE static T gradient(T y, T dy) {
    return dy * (1 - y * y);
  }
};

struct SigmoidFunction : SmoothFunction {
  static constexpr std::string_view name = "Sigmoid";

  template <std::floating_point T>
  DLPAR_HOST_DEVICE static void set(T& y, const T& x) {
    y = math::sigmoid(x);
  }
  template <std::floating_point T>
  DLPAR_HOST_DEVICE static T gradient(T y, T dy) {
    return dy * (y * (1 - y));
  }
};

}  // namespace detail

/// The exact one, which is PyTorch's default.
using GELU = detail::ActivationLayer<detail::GeluFunction>;
/// x sigmoid(x), also known as swish.
using SiLU = detail::ActivationLayer<detail::SiluFunction>;
using Tanh = detail::ActivationLayer<detail::TanhFunction>;
using Sigmoid = detail::ActivationLayer<detail::SigmoidFunction>;

}  // namespace dlpar
