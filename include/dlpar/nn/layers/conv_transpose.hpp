// A transposed convolution is a convolution run backward. Its forward pass is that one's gradient
// of the input, and its own gradients are that one's output and gradient of the weight.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
class ConvTransposeStage final : public Stage<B> {
 public:
  ConvTransposeStage(const StageSetup<B>& setup, const ConvProblem& reversed)
      : backend_(setup.backend),
        reversed_(setup.backend, reversed),
        parameters_(setup.parameters),
        pixels_(reversed.image.area()),
        channels_(reversed.in_channels) {}

  Needs prepare(const Workload& workload) override {
    const Needs needs = reversed_.prepare(workload.samples, Mode::training);
    return {.forward_scratch = needs.backward_scratch,
            .backward_scratch = std::max(
                {needs.forward_scratch, needs.backward_scratch, workload.samples * channels_}),
            .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    const Weights<B> weights = weights_of<B>(parameters_);
    reversed_.backward({.samples = pass.samples,
                        .scratch = pass.scratch,
                        .output_gradient = unspoilt(pass.input),
                        .input_gradient = pass.output},
                       {.weight = weights.weight});
    if (!weights.bias.empty())
      backend_.for_each_cell({pass.samples, pixels_, channels_},
                             AddBias{weights.bias, pass.output});
  }

  void backward(const Pass<B>& pass) override {
    const Weights<B> weights = weights_of<B>(parameters_);
    const ConstValues<B> dy = pass.output_gradient;
    if (!weights.bias_gradient.empty()) {
      const Values<B> of_samples = pass.scratch.first(pass.samples * channels_);
      backend_.sum_columns({pass.samples, pixels_, channels_}, CellValue<ConstValues<B>>{dy},
                           of_samples);
      backend_.sum_columns({1, pass.samples, channels_}, CellValue<ConstValues<B>>{of_samples},
                           weights.bias_gradient);
    }
    if (!pass.input_gradient.empty())
      reversed_.forward({.samples = pass.samples,
                         .input = dy,
                         .output = pass.input_gradient,
                         .scratch = pass.scratch},
                        {.weight = weights.weight});
    if (weights.weight_gradient.empty()) return;
    reversed_.backward({.samples = pass.samples,
                        .input = dy,
                        .scratch = pass.scratch,
                        .output_gradient = unspoilt(pass.input)},
                       {.weight = weights.weight, .weight_gradient = weights.weight_gradient});
  }

  struct AddBias {
    ConstValues<B> bias;
    Values<B> y;
    DLPAR_HOST_DEVICE void operator()(Cell c) const { y[c.index] += bias[c.column]; }
  };

 private:
  /// Only an epilogue would write to the gradient of a convolution's output.
  static Values<B> unspoilt(ConstValues<B> values) {
    return Values<B>(const_cast<typename B::Scalar*>(values.data()), values.size());
  }

  B& backend_;
  typename B::Convolution reversed_;
  std::span<const Parameter<B>> parameters_;
  Index pixels_;  // of the output, like the next
  Index channels_;
};

}  // namespace detail

/// PyTorch's `ConvTranspose2d`. Its weight is [input channels, channels / groups, height, width].
struct ConvTranspose2d {
  static constexpr std::string_view name = "ConvTranspose2d";
  static constexpr Divisible divisible = Divisible::samples_suffice;

  Index channels = 0;
  Size2 kernel = 0;
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 output_padding = 0;  ///< Rows and columns that are added below and to the right.
  Size2 dilation = 1;
  Index groups = 1;
  bool bias = true;
  Init init = Init::uniform;

  constexpr Shape output_shape(const Shape& input) const {
    const Size2 output = reversed(input).image;
    return {channels, output.height, output.width};
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    std::vector<ParameterSpec> specs = detail::weight_and_bias(
        reversed(input).weight_shape(), ParameterRole::conv_weight, groups, bias, init);
    if (bias) specs[1].shape = {channels};
    return specs;
  }

  constexpr Index flops(const Shape& input) const {
    return 2 * detail::rows_in(input) * reversed(input).weight_shape().elements();
  }

  std::string settings() const {
    return detail::list_settings({{"stride", stride},
                                  {"padding", padding},
                                  {"output_padding", output_padding},
                                  {"dilation", dilation},
                                  {"groups", groups}});
  }

  void list_fields(detail::FieldsOf<ConvTranspose2d> field) {
    field("channels", channels)("kernel", kernel)("stride", stride)("padding", padding);
    field("output_padding", output_padding)("dilation", dilation)("groups", groups)("bias", bias);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::ConvTransposeStage<B>>(setup, reversed(setup.input));
  }

 private:
  /// The convolution that takes the output to the input.
  constexpr detail::ConvProblem reversed(const Shape& input) const {
    const Size2 image = detail::image_size(input);
    const detail::Window window{kernel, stride, padding, dilation};
    window.output(Shape::max_elements);  // For its checks.
    if (std::min(output_padding.height, output_padding.width) < 0 ||
        output_padding.height >= stride.height || output_padding.width >= stride.width)
      throw ShapeError("output_padding must be from 0 to below the stride");
    const Size2 output{(image.height - 1) * stride.height - 2 * padding.height +
                           window.reach().height + output_padding.height,
                       (image.width - 1) * stride.width - 2 * padding.width + window.reach().width +
                           output_padding.width};
    if (output.height < 1 || output.width < 1) throw ShapeError("the padding leaves no output");
    const detail::ConvProblem problem{output, channels, input[0], groups, window};
    problem.validate();
    return problem;
  }
};

}  // namespace dlpar
