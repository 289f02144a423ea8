// A signal, [channels, length], goes through a network as an image of one row. So it lies as
// kernels need it, and every layer for images takes it.
#pragma once

#include <memory>
#include <vector>

#include <dlpar/graph/wiring.hpp>
#include <dlpar/nn/layers/conv2d.hpp>
#include <dlpar/nn/layers/conv_transpose.hpp>

namespace dlpar {
namespace detail {

/// A convolution on an image of one row, whose weight has three axes.
template <Layer Conv>
struct AlongRow : Conv {
  static constexpr std::string_view name =
      std::same_as<Conv, Conv2d> ? "Conv1d" : "ConvTranspose1d";
  static constexpr FusionOf<AlongRow> fusion{std::same_as<Conv, Conv2d> ? Fusion::product
                                                                        : Fusion::none};

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() != 3 || input[1] != 1)
      throw ShapeError("it needs a signal: [channels, length] or [channels, 1, length]");
    return Conv::output_shape(input);
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    std::vector<ParameterSpec> specs = Conv::parameters(input);
    Shape& weight = specs[0].shape;
    weight = {weight[0], weight[1], weight[3]};
    return specs;
  }

  void list_fields(FieldsOf<AlongRow> field) {
    field("channels", this->channels)("kernel", this->kernel.width)("stride", this->stride.width);
    field("padding", this->padding.width)("dilation", this->dilation.width);
    if constexpr (!std::same_as<Conv, Conv2d>) field("output_padding", this->output_padding.width);
    field("groups", this->groups)("bias", this->bias);
    this->kernel.height = 1;
  }

  template <class W>
  constexpr Node add_to(const W& wiring, const Node& input) const {
    const Shape& shape = input.shape;
    if (shape.rank() != 2) return wiring.add(*this, input);
    if (input.tokens.count > 0)
      throw ShapeError(text(name, " takes [channels, length], but ", shape,
                            " is [tokens, features]; put Transpose{} before it"));
    return wiring.add(*this, wiring.add(Reshape{shape[0], 1, shape[1]}, input));
  }
};

}  // namespace detail

/// PyTorch's `Conv1d`. It takes [channels, length] or [channels, 1, length], and gives the second.
struct Conv1d {
  Index channels = 0;
  Index kernel = 0;
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;
  Index groups = 1;
  bool bias = true;
  Init init = Init::uniform;

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    const Conv2d along{channels,      {1, kernel}, {1, stride}, {0, padding},
                       {1, dilation}, groups,      bias,        init};
    return detail::AlongRow<Conv2d>{along}.add_to(wiring, input);
  }
};

/// Likewise its `ConvTranspose1d`.
struct ConvTranspose1d {
  Index channels = 0;
  Index kernel = 0;
  Index stride = 1;
  Index padding = 0;
  Index output_padding = 0;
  Index dilation = 1;
  Index groups = 1;
  bool bias = true;
  Init init = Init::uniform;

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    const ConvTranspose2d along{
        channels,      {1, kernel}, {1, stride}, {0, padding}, {0, output_padding},
        {1, dilation}, groups,      bias,        init};
    return detail::AlongRow<ConvTranspose2d>{along}.add_to(wiring, input);
  }
};

}  // namespace dlpar
