#pragma once

#include <dlpar/backend/clamp.hpp>
#include <dlpar/nn/layers/activation_stage.hpp>

namespace dlpar {
namespace detail {

template <bool AtMost6>
struct ReluFunction {
  static constexpr std::string_view name = AtMost6 ? "ReLU6" : "ReLU";
  static constexpr bool is_compute_bound = false;

  /// Even after max pooling, with which it commutes.
  static constexpr bool join(Epilogue& epilogue) {
    epilogue.at_most_6 = epilogue.at_most_6 || AtMost6;
    return epilogue.relu = true;
  }

  template <std::floating_point T>
  DLPAR_HOST_DEVICE static void set(T& y, const T& x) {
    AtMost6 ? Clamp<T>{0, 6}.set(y, x) : set_at_least(y, x, T{});
  }
  template <std::floating_point T>
  DLPAR_HOST_DEVICE static T gradient(T y, T dy) {
    return AtMost6 ? Clamp<T>{0, 6}.through(y, dy) : y <= 0 ? T{} : dy;
  }
};

}  // namespace detail

/// max(x, 0). NaN passes through.
using ReLU = detail::ActivationLayer<detail::ReluFunction<false>>;
/// min(max(x, 0), 6). NaN passes through.
using ReLU6 = detail::ActivationLayer<detail::ReluFunction<true>>;

}  // namespace dlpar
