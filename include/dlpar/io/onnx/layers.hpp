// The operators for each layer on images and flat samples. Each function returns its output.
#pragma once

#include <numbers>
#include <string>

#include <dlpar/io/network/library_layers.hpp>
#include <dlpar/io/onnx/translation.hpp>

namespace dlpar::detail::onnx {

inline Ints both(Size2 size) { return {size.height, size.width}; }
inline Ints all_sides(Size2 size) { return {size.height, size.width, size.height, size.width}; }

inline std::vector<std::string> operands_of_convolution(Translation& t, Size2 kernel) {
  const Shape& weight = t.layer().parameters[0].shape;
  std::vector<std::string> operands{t.x(), t.parameter(0), t.bias()};
  if (weight.rank() < 4)
    operands[1] = t.reshape(operands[1], {weight[0], weight[1], kernel.height, kernel.width});
  if (operands.back().empty()) operands.pop_back();
  return operands;
}

inline std::string translate(Translation& t, const Conv2d& conv) {
  return t.node("Conv", operands_of_convolution(t, conv.kernel),
                {{"kernel_shape", both(conv.kernel)},
                 {"strides", both(conv.stride)},
                 {"pads", all_sides(conv.padding)},
                 {"dilations", both(conv.dilation)},
                 {"group", conv.groups}});
}

inline std::string translate(Translation& t, const ConvTranspose2d& conv) {
  return t.node("ConvTranspose", operands_of_convolution(t, conv.kernel),
                {{"kernel_shape", both(conv.kernel)},
                 {"strides", both(conv.stride)},
                 {"pads", all_sides(conv.padding)},
                 {"dilations", both(conv.dilation)},
                 {"output_padding", both(conv.output_padding)},
                 {"group", conv.groups}});
}

inline std::string translate(Translation& t, const PixelLinear& /*layer*/) {
  return translate(t, Conv2d{.kernel = 1});
}

inline std::string translate(Translation& t, const Linear& /*layer*/) {
  const std::string bias = t.bias();
  if (t.shape().rank() == 1 && !bias.empty())
    return t.node("Gemm", {t.x(), t.parameter(0), bias}, {{"transB", 1}});
  const std::string product = t.node("MatMul", {t.x(), t.permute(t.parameter(0), {1, 0})});
  return bias.empty() ? product : t.node("Add", {product, bias});
}

inline std::string translate(Translation& t, const MaxPool2d& pool) {
  return t.node("MaxPool", {t.x()},
                {{"kernel_shape", both(pool.kernel)},
                 {"strides", both(pool.stride)},
                 {"pads", all_sides(pool.padding)}});
}

inline std::string average_pool(Translation& t, const std::string& x, Size2 kernel, Size2 stride,
                                const Ints& pads) {
  return t.node("AveragePool", {x},
                {{"kernel_shape", both(kernel)},
                 {"strides", both(stride)},
                 {"pads", pads},
                 {"count_include_pad", 1}});
}

inline std::string translate(Translation& t, const AvgPool2d& pool) {
  return average_pool(t, t.x(), pool.kernel, pool.stride, all_sides(pool.padding));
}
inline std::string translate(Translation& t, const GlobalAvgPool& /*layer*/) {
  return t.node("Flatten", {t.node("GlobalAveragePool", {t.x()})});
}
inline std::string translate(Translation& t, const Flatten& /*layer*/) {
  return t.node("Flatten", {t.x()});
}
inline std::string translate(Translation& t, const Dropout& /*layer*/) { return t.x(); }
inline std::string translate(Translation& t, const StochasticDepth& /*layer*/) { return t.x(); }
inline std::string translate(Translation& t, const ReLU& /*layer*/) {
  return t.node("Relu", {t.x()});
}
inline std::string translate(Translation& t, const ReLU6& /*layer*/) {
  return t.node("Clip", {t.x(), t.real(0), t.real(6)});
}
inline std::string translate(Translation& t, const LeakyReLU& layer) {
  return t.node("LeakyRelu", {t.x()}, {{"alpha", layer.negative_slope}});
}
inline std::string translate(Translation& t, const Tanh& /*layer*/) {
  return t.node("Tanh", {t.x()});
}
inline std::string translate(Translation& t, const Sigmoid& /*layer*/) {
  return t.node("Sigmoid", {t.x()});
}
inline std::string translate(Translation& t, const SiLU& /*layer*/) {
  return t.node("Mul", {t.x(), t.node("Sigmoid", {t.x()})});
}

/// x (1 + curve) / 2
inline std::string gated_by(Translation& t, const std::string& curve) {
  return t.node("Mul", {t.node("Mul", {t.x(), t.node("Add", {curve, t.real(1)})}), t.real(0.5)});
}

inline std::string translate(Translation& t, const GELU& /*layer*/) {
  return gated_by(t, t.node("Erf", {t.node("Div", {t.x(), t.real(std::numbers::sqrt2)})}));
}

inline std::string translate(Translation& t, const TanhGELU& /*layer*/) {
  const std::string cubic = t.node("Mul", {t.node("Pow", {t.x(), t.real(3)}), t.real(0.044715)});
  const std::string inner = t.node("Mul", {t.node("Add", {t.x(), cubic}),
                                           t.real(std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  return gated_by(t, t.node("Tanh", {inner}));
}

inline std::string translate(Translation& t, const BatchNorm& norm) {
  if (t.is_folded()) return t.x();
  return t.node("BatchNormalization",
                {t.x(), t.parameter(0), t.parameter(1), t.parameter(2), t.parameter(3)},
                {{"epsilon", norm.eps}});
}

inline std::string translate(Translation& t, const LayerNorm& norm) {
  const bool is_image = t.shape().rank() == 3;
  const std::string y =
      t.node("LayerNormalization",
             {is_image ? t.permute(t.x(), {0, 2, 3, 1}) : t.x(), t.parameter(0), t.parameter(1)},
             {{"epsilon", norm.eps}});
  return is_image ? t.permute(y, {0, 3, 1, 2}) : y;
}

inline std::string translate(Translation& t, const GroupNorm& norm) {
  const std::string z =
      t.node("InstanceNormalization",
             {t.reshape_samples(t.x(), {norm.groups, t.shape().elements() / norm.groups}),
              t.reals(std::vector<float>(norm.groups, 1), {norm.groups}),
              t.reals(std::vector<float>(norm.groups, 0), {norm.groups})},
             {{"epsilon", norm.eps}});
  const auto of_channels = [&](Index p) {
    return t.shape().rank() == 3 ? t.reshape(t.parameter(p), {-1, 1, 1}) : t.parameter(p);
  };
  return t.node("Add",
                {t.node("Mul", {t.reshape_samples(z, t.shape()), of_channels(0)}), of_channels(1)});
}

/// ONNX's own puts a window of an even size otherwise than PyTorch.
inline std::string translate(Translation& t, const LocalResponseNorm& norm) {
  const std::string squares =
      t.reshape_samples(t.node("Mul", {t.x(), t.x()}), {1, t.shape()[0], rows_in(t.shape())});
  const std::string means = t.reshape_samples(
      average_pool(t, squares, {norm.size, 1}, 1, {norm.size / 2, 0, (norm.size - 1) / 2, 0}),
      t.shape());
  const std::string base =
      t.node("Add", {t.node("Mul", {means, t.real(norm.alpha)}), t.real(norm.k)});
  return t.node("Div", {t.x(), t.node("Pow", {base, t.real(norm.beta)})});
}

inline std::string translate(Translation& t, const LayerScale& /*layer*/) {
  return t.node("Mul", {t.x(), t.parameter(0)});
}

inline std::string translate(Translation& t, const Upsample& layer) {
  const Shape& output = t.layer().output;
  const bool is_nearest = layer.mode == UpsampleMode::nearest;
  if (is_nearest && (output[1] % t.shape()[1] != 0 || output[2] % t.shape()[2] != 0)) {
    std::string y = t.x();  // `Resize` could round to another pixel.
    for (const int axis : {1, 2}) {
      Ints places;
      for (const std::vector<Tap>& row :
           interpolation(t.shape()[axis], output[axis], layer.mode, false))
        places.push_back(row[0].place);
      y = t.gather(y, t.integers(places), axis + 1);
    }
    return y;
  }
  const std::string sizes =
      t.node("Concat", {t.node("Shape", {t.x()}, {{"end", 2}}), t.integers({output[1], output[2]})},
             {{"axis", 0}});
  return t.node(
      "Resize", {t.x(), "", "", sizes},
      {{"mode", is_nearest ? "nearest" : "linear"},
       {"coordinate_transformation_mode", layer.align_corners ? "align_corners" : "half_pixel"}});
}

inline std::string translate(Translation& t, const Reshape& /*layer*/) {
  return t.reshape_samples(t.x(), t.layer().output);
}

inline std::string translate(Translation& t, const Transpose& /*layer*/) {
  const Shape& output = t.layer().output;
  return t.permute(t.reshape_samples(t.x(), {output[1], output[0]}), {0, 2, 1});
}

inline std::string translate(Translation& t, const Slice& slice) {
  return t.slice(t.x(), slice.range_of(t.shape()), slice.axis_of(t.shape()) + 1);
}
inline std::string translate(Translation& t, const SumOfTwo& /*layer*/) {
  return t.node("Add", {t.x(), t.x(1)});
}
inline std::string translate(Translation& t, const ProductOfTwo& /*layer*/) {
  return t.node("Mul", {t.x(), t.x(1)});
}
inline std::string translate(Translation& t, const Concatenation& /*layer*/) {
  return t.node("Concat", {t.x(), t.x(1)}, {{"axis", 1}});
}

template <bool Multiplies>
std::string translate(Translation& t, const Broadcasting<Multiplies>& layer) {
  Shape aligned = t.shape();
  for (int axis = 0; axis < aligned.rank(); ++axis) aligned = aligned.with(axis, 1);
  const Index size = layer.other.elements();
  if (size > 1)
    aligned = layer.other.rank() == aligned.rank()
                  ? layer.other
                  : aligned.with(is_sequence(aligned) ? 1 : 0, size);
  return t.node(Multiplies ? "Mul" : "Add", {t.x(), t.reshape_samples(t.x(1), aligned)});
}

}  // namespace dlpar::detail::onnx
