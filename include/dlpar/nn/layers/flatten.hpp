#pragma once

#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/reshape.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {

/// Makes a sample flat, in PyTorch's order.
struct Flatten {
  static constexpr std::string_view name = "Flatten";
  static constexpr Divisible divisible = Divisible::channelwise;

  static constexpr Shape output_shape(const Shape& input) { return {input.elements()}; }

  static void list_fields(detail::FieldsOf<Flatten> /*field*/) {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    const Index channels = setup.input.rank() == 3 ? setup.inputs.size() : 1;
    return std::make_unique<detail::TransposeStage<B>>(
        setup.backend, detail::Transposition{setup.outputs.size() / channels, channels});
  }
};

}  // namespace dlpar
