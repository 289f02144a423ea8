#pragma once

#include <dlpar/nn/layers/conv2d.hpp>

namespace dlpar {

/// A `Linear` on the channels of each pixel, as PyTorch applies one to an image whose channels it
/// has permuted to the end. It is a 1 x 1 convolution whose weight is [features, channels].
struct PixelLinear {
  static constexpr std::string_view name = "PixelLinear";
  static constexpr Divisible divisible = Divisible::outputs;
  static constexpr detail::FusionOf<PixelLinear> fusion{detail::Fusion::product};
  static constexpr bool takes_bfloat16 = true;

  Index features = 0;
  bool bias = true;
  Init init = Init::uniform;

  constexpr Shape output_shape(const Shape& input) const {
    if (features < 1) throw ShapeError("features must be positive");
    return pointwise().output_shape(input);
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    return detail::weight_and_bias({features, input[0]}, ParameterRole::conv_weight, 1, bias, init);
  }

  constexpr Index flops(const Shape& input) const { return pointwise().flops(input); }

  constexpr bool absorbs(const Shape& input, const detail::Epilogue& epilogue) const {
    return pointwise().absorbs(input, epilogue);
  }

  constexpr detail::ConvProblem convolution(const Shape& input) const {
    return pointwise().convolution(input);
  }

  void list_fields(detail::FieldsOf<PixelLinear> field) {
    field("features", features)("bias", bias);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return pointwise().make_stage(setup);
  }

 private:
  constexpr Conv2d pointwise() const { return {.channels = features, .kernel = 1}; }
};

}  // namespace dlpar
