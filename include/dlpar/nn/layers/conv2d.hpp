#pragma once

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {

/// PyTorch's `Conv2d` with zero padding. The input's channels are inferred.
struct Conv2d {
  static constexpr std::string_view name = "Conv2d";
  static constexpr Divisible divisible = Divisible::outputs;
  static constexpr detail::FusionOf<Conv2d> fusion{detail::Fusion::product};
  static constexpr bool takes_bfloat16 = true;

  Index channels = 0;
  Size2 kernel = 0;
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  Index groups = 1;
  bool bias = true;
  Init init = Init::uniform;

  constexpr Shape output_shape(const Shape& input) const {
    convolution(input).validate();
    const Size2 output = convolution(input).output();
    return {channels, output.height, output.width};
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    return detail::weight_and_bias(convolution(input).weight_shape(), ParameterRole::conv_weight,
                                   groups, bias, init);
  }

  constexpr Index flops(const Shape& input) const {
    return 2 * convolution(input).output().area() * convolution(input).weight_shape().elements();
  }

  constexpr bool absorbs(const Shape& input, const detail::Epilogue& epilogue) const {
    return !epilogue.at_most_6 && !(epilogue.max_pool && convolution(input).is_depthwise());
  }

  std::string settings() const {
    return detail::list_settings(
        {{"stride", stride}, {"padding", padding}, {"dilation", dilation}, {"groups", groups}});
  }

  void list_fields(detail::FieldsOf<Conv2d> field) {
    field("channels", channels)("kernel", kernel)("stride", stride)("padding", padding)(
        "dilation", dilation)("groups", groups)("bias", bias);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    detail::ConvProblem own = convolution(setup.input);
    own.in_channels = setup.inputs.size();
    own.out_channels = setup.outputs.size();
    if (groups > 1) own.groups = own.out_channels / (channels / groups);
    own.epilogue = setup.epilogue;
    return detail::stage_of<detail::OperationStage, typename B::Convolution>(setup, own);
  }

  constexpr detail::ConvProblem convolution(const Shape& input) const {
    return {
        detail::image_size(input), input[0], channels, groups, {kernel, stride, padding, dilation}};
  }
};

}  // namespace dlpar
