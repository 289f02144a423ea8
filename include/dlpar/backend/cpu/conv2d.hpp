// Convolution and its gradients on tensors in PyTorch's layouts: images are [N, C, H, W] and
// weights [out, in / groups, height, width]. Each call converts to the back end's layouts and
// back, which a trainer does not have to.
#pragma once

#include <concepts>

#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {

struct Conv2dOptions {
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  Index groups = 1;
  CpuOptions backend = {};
};

namespace detail::cpu {

inline ConvProblem conv_problem(const Shape& input, const Shape& weight,
                                const Conv2dOptions& options) {
  try {
    if (input.rank() != 4 || weight.rank() != 4) throw ShapeError("both need 4 dimensions");
    const ConvProblem problem{
        .image = {input[2], input[3]},
        .in_channels = input[1],
        .out_channels = weight[0],
        .groups = options.groups,
        .window = {{weight[2], weight[3]}, options.stride, options.padding, options.dilation}};
    problem.validate();
    if (problem.weight_shape() != weight) throw ShapeError("their channels do not match");
    return problem;
  } catch (const ShapeError& error) {
    throw ShapeError(text("conv2d: input ", input, ", weight ", weight, ": ", error.what()));
  }
}

template <class T>
class StandaloneConv {
  using View = TensorView<const T>;

 public:
  StandaloneConv(const Shape& input, const Shape& weight, const Conv2dOptions& options)
      : backend_(options.backend),
        problem_(conv_problem(input, weight, options)),
        input_shape_(input),
        output_shape_{input[0], weight[0], problem_.output().height, problem_.output().width},
        layout_(ParameterRole::conv_weight, weight, options.groups),
        convolution_(backend_, problem_),
        needs_(convolution_.prepare(input[0], Mode::training)) {}

  Tensor<T> forward(View input, View weight, std::span<const T> bias) {
    const Tensor<T> x = channels_last(input);
    const Tensor<T> w = packed(weight);
    Tensor<T> y(output_shape_);
    Tensor<T> scratch({needs_.forward_scratch});
    convolution_.forward({.samples = samples(), .input = x, .output = y, .scratch = scratch},
                         {.weight = w, .bias = bias});
    return channels_first(y);
  }

  Tensor<T> input_gradient(View weight, View output_gradient) {
    const Tensor<T> w = packed(weight);
    Tensor<T> dx(input_shape_);
    backward({.input_gradient = dx}, {.weight = w}, output_gradient);
    return channels_first(dx);
  }

  Tensor<T> weight_gradient(View input, View output_gradient) {
    const Tensor<T> x = channels_last(input);
    Tensor<T> dw({layout_.size()});
    backward({.input = x}, {.weight_gradient = dw}, output_gradient);
    Tensor<T> result(problem_.weight_shape());
    for_each_weight(result.view(), [&](T& value, Index offset) { value = dw(offset); });
    return result;
  }

 private:
  Index samples() const { return input_shape_[0]; }

  void backward(Buffers<Cpu<T>> buffers, const Weights<Cpu<T>>& weights, View output_gradient) {
    if (output_gradient.shape() != output_shape_) {
      throw ShapeError(text("conv2d: the output is ", output_shape_, ", but its gradient is ",
                            output_gradient.shape()));
    }
    Tensor<T> dy = channels_last(output_gradient);
    Tensor<T> scratch({needs_.backward_scratch});
    buffers.samples = samples();
    buffers.output_gradient = dy;
    buffers.scratch = scratch;
    convolution_.backward(buffers, weights);
  }

  // Both keep the logical shape; only the order of the values changes.
  Tensor<T> channels_last(View images) {
    if (!images.contiguous()) {
      const Tensor<T> copy(images);
      return channels_last(copy.view());
    }
    const Shape& shape = images.shape();
    Tensor<T> result(shape);
    backend_.transpose(shape[0], shape[1], shape[2] * shape[3],
                       {images.data(), static_cast<std::size_t>(images.size())}, result);
    return result;
  }

  Tensor<T> channels_first(const Tensor<T>& images) {
    const Shape& shape = images.shape();
    Tensor<T> result(shape);
    backend_.transpose(shape[0], shape[2] * shape[3], shape[1], images, result);
    return result;
  }

  Tensor<T> packed(View weight) const {
    Tensor<T> result({layout_.size()});
    for_each_weight(weight, [&](T value, Index offset) { result(offset) = value; });
    return result;
  }

  template <class U, class Visit>
  void for_each_weight(TensorView<U> weight, Visit visit) const {
    for (Index row = 0; row < weight.shape()[0]; ++row) {
      Index column = 0;
      weight[row].for_each([&](U& value) { visit(value, layout_.offset(row, column++)); });
    }
  }

  Cpu<T> backend_;
  ConvProblem problem_;
  Shape input_shape_;
  Shape output_shape_;
  WeightLayout layout_;
  typename Cpu<T>::Convolution convolution_;
  Needs needs_;
};

}  // namespace detail::cpu

template <TensorLike X, TensorOf<ElementOf<X>> W>
Tensor<ElementOf<X>> conv2d(const X& input, const W& weight, const Conv2dOptions& options = {}) {
  return detail::cpu::StandaloneConv<ElementOf<X>>(input.shape(), weight.shape(), options)
      .forward(input.view(), weight.view(), {});
}

template <TensorLike X, TensorOf<ElementOf<X>> W, TensorOf<ElementOf<X>> Bias>
Tensor<ElementOf<X>> conv2d(const X& input, const W& weight, const Bias& bias,
                            const Conv2dOptions& options = {}) {
  detail::cpu::StandaloneConv<ElementOf<X>> convolution(input.shape(), weight.shape(), options);
  if (bias.shape() != Shape{weight.shape()[0]}) {
    throw ShapeError(detail::text("conv2d: weight ", weight.shape(), " needs a bias of [",
                                  weight.shape()[0], "], not ", bias.shape()));
  }
  const Tensor<ElementOf<X>> packed_bias(bias.view());
  return convolution.forward(input.view(), weight.view(), packed_bias);
}

/// Like PyTorch's `torch.nn.grad.conv2d_input`.
template <TensorLike W, TensorOf<ElementOf<W>> G>
Tensor<ElementOf<W>> conv2d_input_gradient(const Shape& input, const W& weight,
                                           const G& output_gradient,
                                           const Conv2dOptions& options = {}) {
  return detail::cpu::StandaloneConv<ElementOf<W>>(input, weight.shape(), options)
      .input_gradient(weight.view(), output_gradient.view());
}

/// Like PyTorch's `torch.nn.grad.conv2d_weight`.
template <TensorLike X, TensorOf<ElementOf<X>> G>
Tensor<ElementOf<X>> conv2d_weight_gradient(const X& input, const Shape& weight,
                                            const G& output_gradient,
                                            const Conv2dOptions& options = {}) {
  return detail::cpu::StandaloneConv<ElementOf<X>>(input.shape(), weight, options)
      .weight_gradient(input.view(), output_gradient.view());
}

}  // namespace dlpar
