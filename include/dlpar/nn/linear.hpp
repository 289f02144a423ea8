#pragma once

#include <dlpar/nn/layer.hpp>
#include <dlpar/nn/stage.hpp>

namespace dlpar {

/// PyTorch's `Linear`, on flat samples. The number of inputs is inferred.
struct Linear {
  static constexpr std::string_view name = "Linear";
  static constexpr Divisible divisible = Divisible::outputs;

  Index features = 0;
  bool bias = true;

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() != 1) throw ShapeError("it needs a flat input; put Flatten{} before it");
    if (features < 1) throw ShapeError("features must be positive");
    return {features};
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    return detail::weight_and_bias({features, input[0]}, ParameterRole::linear_weight, 1, bias);
  }

  constexpr Index flops(const Shape& input) const { return 2 * features * input[0]; }

  static constexpr bool absorbs(const Epilogue& epilogue) { return !epilogue.max_pool; }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::OperationStage<B, typename B::Linear>>(
        setup, LinearProblem{setup.input[0], setup.outputs.size(), setup.epilogue.relu});
  }
};

}  // namespace dlpar
