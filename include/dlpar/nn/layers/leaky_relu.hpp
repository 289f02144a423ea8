#pragma once

#include <memory>
#include <string>

#include <dlpar/core/math.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/nn/layers/activation_stage.hpp>

namespace dlpar {
namespace detail {

template <std::floating_point T>
struct LeakyFunction {
  static constexpr bool is_compute_bound = false;

  T slope;

  DLPAR_HOST_DEVICE void set(T& y, const T& x) const { y = gradient(x, x); }
  DLPAR_HOST_DEVICE T gradient(T y, T dy) const {
    if constexpr (has_own_math<T>) {  // g++ would make a branch of a comparison.
      return choose((bits_of(y) >> 31) | is_below(magnitude_of(y), 1), slope, 1) * dy;
    } else {
      return y > 0 ? dy : slope * dy;
    }
  }
};

}  // namespace detail

/// PyTorch's `LeakyReLU`.
struct LeakyReLU {
  static constexpr std::string_view name = "LeakyReLU";
  static constexpr Divisible divisible = Divisible::channelwise;
  static constexpr detail::FusionOf<LeakyReLU> fusion{detail::Fusion::rows};

  double negative_slope = 0.01;

  constexpr Shape output_shape(const Shape& input) const {
    // The backward pass tells the input's sign from the output's.
    if (!(negative_slope >= 0)) throw ShapeError("negative_slope must not be negative");
    return input;
  }
  static constexpr Index flops(const Shape& input) { return input.elements(); }
  std::string settings() const {
    return detail::list_settings({{"negative_slope", negative_slope}});
  }
  void list_fields(detail::FieldsOf<LeakyReLU> field) { field("negative_slope", negative_slope); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    using T = typename B::Scalar;
    using Function = detail::LeakyFunction<T>;
    return std::make_unique<detail::ActivationStage<B, Function>>(
        setup, Function{static_cast<T>(negative_slope)});
  }
};

}  // namespace dlpar
