// A network is a flat tuple of layers. Declared constexpr, one with a wrong shape fails to
// compile; built at run time, the same check throws.
#pragma once

#include <concepts>
#include <cstddef>
#include <utility>

#include <dlpar/nn/layer.hpp>

namespace dlpar {

/// The shape of one sample: `Input{3, 224, 224}` or `Input{784}`.
struct Input {
  constexpr explicit Input(const Shape& sample) : shape(sample) {
    if (shape.rank() == 0 || shape.elements() == 0) {
      throw ShapeError("Input: sizes must be positive");
    }
  }
  constexpr explicit Input(std::integral auto... sizes)
      : Input(Shape{static_cast<Index>(sizes)...}) {}

  Shape shape;
};

namespace detail {

template <std::size_t Position, class L>
struct Slot {
  L layer;
};

/// Unlike `std::tuple` it does not nest, so compile time stays linear in the depth.
template <class Positions, class... Layers>
struct Slots;

template <std::size_t... Positions, class... Layers>
struct Slots<std::index_sequence<Positions...>, Layers...> : Slot<Positions, Layers>... {
  constexpr explicit Slots(const Layers&... layers) : Slot<Positions, Layers>{layers}... {}

  /// Returns the last shape.
  template <class Visit>
  constexpr Shape walk(Shape shape, Visit& visit) const {
    // An array, since compilers limit the depth of a fold expression.
    [[maybe_unused]] const bool in_order[] = {
        (shape = step(static_cast<const Slot<Positions, Layers>&>(*this), shape, visit), true)...,
        true};
    return shape;
  }
};

[[noreturn]] inline void reject_layer(std::size_t position, std::string_view name,
                                      const Shape& input, const ShapeError& cause) {
  throw ShapeError(text("layer ", position, " (", name, ") on ", input, ": ", cause.what()));
}

template <Layer L>
constexpr Shape checked_output(std::size_t position, const L& layer, const Shape& input) {
  try {
    return layer.output_shape(input);
  } catch (const ShapeError& cause) {
    reject_layer(position, L::name, input, cause);
  }
}

/// A compiler that reports a wrong shape names this function, and so the layer's position.
template <std::size_t Position, class L, class Visit>
constexpr Shape step(const Slot<Position, L>& slot, const Shape& input, Visit& visit) {
  const Shape output = checked_output(Position, slot.layer, input);
  visit(slot.layer, input);
  return output;
}

}  // namespace detail

template <Layer... Layers>
class Sequential {
 public:
  constexpr explicit Sequential(const Input& input, const Layers&... layers)
      : input_(input.shape), layers_(layers...), output_(for_each_layer(Ignore{})) {}

  /// Of one sample.
  constexpr const Shape& input_shape() const { return input_; }
  constexpr const Shape& output_shape() const { return output_; }

  constexpr Index parameter_count() const {
    Index count = 0;
    for_each_layer([&](const auto& layer, const Shape& input) {
      for (const ParameterSpec& spec : detail::parameters_of(layer, input)) {
        count += spec.shape.elements();
      }
    });
    return count;
  }

  /// Of the forward pass of one sample, with a multiply-add counted as two.
  constexpr Index flops() const {
    Index sum = 0;
    for_each_layer(
        [&](const auto& layer, const Shape& input) { sum += detail::flops_of(layer, input); });
    return sum;
  }

  /// Calls `visit(layer, its input shape)` in order, and returns the last output shape.
  template <class Visit>
  constexpr Shape for_each_layer(Visit visit) const {
    return layers_.walk(input_, visit);
  }

 private:
  struct Ignore {
    constexpr void operator()(const auto& /*layer*/, const Shape& /*input*/) const {}
  };

  Shape input_;
  detail::Slots<std::index_sequence_for<Layers...>, Layers...> layers_;
  Shape output_;
};

}  // namespace dlpar
