// The bias and ReLU after a product, in place.
#pragma once

#include <array>

#include <dlpar/backend/cells.hpp>
#include <dlpar/backend/cuda/context.hpp>

namespace dlpar::detail::gpu {

template <class T>
struct Activation {
  DeviceSpan<const T> bias;  ///< It may be empty.
  bool relu = false;

  bool does_anything() const { return relu || !bias.empty(); }

  DLPAR_HOST_DEVICE T operator()(T value, Index channel) const {
    if (!bias.empty()) value += bias[channel];
    return relu && value < 0 ? T{} : value;
  }
};

template <class T, class Stored = T>
struct Activate {
  DeviceSpan<Stored> y;
  Activation<T> activation;
  using Arrays = ArraysOf<&Activate::y>;

  DLPAR_HOST_DEVICE void operator()(Cell cell) const {
    y[cell.index] = activation(y[cell.index], cell.column);
  }
};

template <class T, class Stored>
struct BiasTerm {
  DeviceSpan<const Stored> dy;

  DLPAR_HOST_DEVICE std::array<T, 1> operator()(Cell cell) const { return {dy[cell.index]}; }
};

/// Takes a gradient back through ReLU, and is then a term of the bias's gradient.
template <class T, class Stored>
struct UndoRelu {
  DeviceSpan<const Stored> y;
  DeviceSpan<Stored> dy;
  using Arrays = ArraysOf<&UndoRelu::y, &UndoRelu::dy>;

  DLPAR_HOST_DEVICE std::array<T, 1> operator()(Cell cell) const {
    const T gradient = dy[cell.index];
    if (!(T{y[cell.index]} <= 0)) return {gradient};
    dy[cell.index] = Stored{};
    return {};
  }
};

/// In one pass over `dy`. Either of `y` and `bias_gradient` may be empty.
template <class T, class Stored = T>
void undo_activation(Context<T>& context, const Stack& stack, DeviceSpan<const Stored> y,
                     DeviceSpan<Stored> dy, DeviceSpan<T> bias_gradient) {
  const UndoRelu<T, Stored> undo{y, dy};
  if (bias_gradient.empty())
    return context.stream.for_each_cell(y.empty() ? Stack{0} : stack, undo);
  if (y.empty()) return context.sum_columns(stack, BiasTerm<T, Stored>{dy}, bias_gradient);
  context.sum_columns(stack, undo, bias_gradient);
}

}  // namespace dlpar::detail::gpu
