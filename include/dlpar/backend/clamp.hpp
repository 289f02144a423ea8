// For the stages that can apply a ReLU to their own result.
#pragma once

#include <dlpar/backend/backend.hpp>
#include <dlpar/core/finite.hpp>

namespace dlpar::detail {

/// The bounds of a stage's results. One loop then serves with ReLU, with ReLU6 and with neither.
template <std::floating_point T>
struct Clamp {
  static Clamp of(const Epilogue& epilogue) {
    return {epilogue.relu ? T{} : -infinite<T>(), epilogue.at_most_6 ? T{6} : infinite<T>()};
  }

  /// NaN passes through. See `set_at_least` for why nothing is returned.
  DLPAR_HOST_DEVICE void set(T& result, const T& value) const {
    const T raised = value < floor ? floor : value;
    T within = ceiling < raised ? ceiling : raised;
    keep_nan(within, value);
    result = within;
  }

  /// Takes a gradient back to a value, which may be the one before clamping or after.
  DLPAR_HOST_DEVICE T through(T value, T gradient) const {
    return ((value <= floor) | (value >= ceiling)) ? T{} : gradient;
  }

  T floor;
  T ceiling;
};

}  // namespace dlpar::detail
