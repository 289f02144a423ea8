// A user's layer with several inputs becomes one with a single input, by keeping the others'
// shapes.
#pragma once

#include <array>
#include <concepts>
#include <memory>
#include <tuple>
#include <vector>

#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar::detail {

template <class>
using ShapeFor = const Shape&;

template <class L, class... Others>
concept LayerOfSeveral = std::copy_constructible<L> &&
                         requires(const L layer, const Shape& input, ShapeFor<Others>... others) {
                           { L::name } -> std::convertible_to<std::string_view>;
                           { layer.output_shape(input, others...) } -> std::same_as<Shape>;
                         };

template <class L, class... Others>
struct WithOtherInputs : L {
  std::array<Shape, sizeof...(Others)> other_shapes;

  constexpr Shape output_shape(const Shape& input) const {
    constexpr Divisible how = divisibility_of<L>();
    static_assert(how <= Divisible::channelwise,
                  "a layer with several inputs is divided by samples, or channelwise");
    for (const Shape& other : other_shapes) {
      if (how == Divisible::channelwise &&
          (other.rank() != input.rank() || features_of(other) != features_of(input)))
        throw ShapeError(text("it is channelwise, but another input is ", other));
      if (requires(const L layer) { layer.token_use(); } && is_sequence(input) &&
          (!is_sequence(other) || other[0] != input[0]))
        throw ShapeError(text("it has a token_use, but another input is ", other));
    }
    return std::apply([&](const auto&... others) { return L::output_shape(input, others...); },
                      other_shapes);
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    if constexpr (requires(const L layer, ShapeFor<Others>... others) {
                    layer.parameters(input, others...);
                  }) {
      return std::apply([&](const auto&... others) { return L::parameters(input, others...); },
                        other_shapes);
    } else {
      static_assert(
          !requires { &L::parameters; },
          "a layer with several inputs takes a shape for each in parameters() const");
      return {};
    }
  }

  constexpr Index flops(const Shape& input) const {
    if constexpr (requires(const L layer, ShapeFor<Others>... others) {
                    layer.flops(input, others...);
                  }) {
      return std::apply([&](const auto&... others) { return L::flops(input, others...); },
                        other_shapes);
    } else {
      static_assert(
          !requires { &L::flops; },
          "a layer with several inputs takes a shape for each in flops() const");
      return 0;
    }
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(StageSetup<B> setup) const {
    setup.other_inputs = other_shapes;
    return L::make_stage(setup);
  }
};

}  // namespace dlpar::detail
