#pragma once

#include <concepts>
#include <cstdint>
#include <numbers>
#include <string_view>

#include <dlpar/graph/wiring.hpp>
#include <dlpar/nn/layers/activations.hpp>
#include <dlpar/nn/layers/linear.hpp>
#include <dlpar/nn/layers/relu.hpp>

namespace dlpar {
namespace detail {

/// x/2 (1 + tanh u) = x sigmoid(2u), with u = sqrt(2/pi) (x + 0.044715 x^3).
struct TanhGeluFunction : SmoothFunction {
  static constexpr std::string_view name = "TanhGELU";

  template <std::floating_point T>
  DLPAR_HOST_DEVICE static void set(T& y, T& slope, const T& x) {
    constexpr double twice = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    constexpr auto linear = static_cast<T>(twice);
    constexpr auto cubic = static_cast<T>(twice * 0.044715);
    const T gate = gate_of(x * (linear + cubic * x * x));
    slope = gate + x * gate * (1 - gate) * (linear + 3 * cubic * x * x);
    y = x * gate;
  }
};

}  // namespace detail

/// PyTorch's `GELU("tanh")`, which GPT-2 has.
using TanhGELU = detail::ActivationLayer<detail::TanhGeluFunction>;

enum class Activation : std::uint8_t { gelu, tanh_gelu, silu, relu };

/// down_proj(activation(up_proj x)), or if it is gated down_proj(activation(gate_proj x) up_proj
/// x). It keeps its input's shape.
struct Mlp {
  Index features = 0;  ///< Inside it. By default four times the input's.
  Activation activation = Activation::gelu;
  bool gated = false;
  bool bias = true;
  double deviation = 0.02;  ///< Of the first weights.
  double output_deviation = deviation;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    const Index width = detail::features_of(input.shape);
    const Linear widen{
        .features = features == 0 ? 4 * width : features, .bias = bias, .deviation = deviation};
    Node x = activate(w, w.add(gated ? "gate_proj" : "up_proj", widen, input));
    if (gated) x = w.multiply(w.add("up_proj", widen, input), x);
    return w.add("down_proj",
                 Linear{.features = width, .bias = bias, .deviation = output_deviation}, x);
  }

 private:
  template <class W>
  constexpr Node activate(const W& w, const Node& x) const {
    if (activation == Activation::tanh_gelu) return w.add(TanhGELU{}, x);
    if (activation == Activation::silu) return w.add(SiLU{}, x);
    return activation == Activation::relu ? w.add(ReLU{}, x) : w.add(GELU{}, x);
  }
};

}  // namespace dlpar
