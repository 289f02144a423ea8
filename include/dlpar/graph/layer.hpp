// A layer is a small literal value that holds no tensors. It describes itself for one sample, in
// PyTorch's shapes, and makes the stage that computes it.
#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <vector>

#include <dlpar/backend/backend.hpp>
#include <dlpar/core/shape.hpp>
#include <dlpar/graph/layer_fields.hpp>

namespace dlpar {

/// What changes a parameter in training.
enum class Change : std::uint8_t {
  by_optimizer,
  by_forward_pass,  ///< A running statistic, which the layer measures on the samples of all
                    ///< workers.
  never
};

struct ParameterSpec {
  std::string_view name;
  Shape shape;
  /// Starts uniform within 1 / sqrt(fan_in) of `initial`, as in PyTorch; or just there, if this is
  /// 0.
  Index fan_in = 0;
  ParameterRole role = ParameterRole::plain;
  Index groups = 1;  ///< Of a convolution's weight.
  double initial = 0;
  Change change = Change::by_optimizer;
  double variance = 0;  ///< If positive, it starts normal about `initial`, whatever `fan_in` is.
  // For the library.
  bool is_tied = false;  ///< It is an earlier layer's table.
  Index zero_row = -1;   ///< If it is not negative, that row starts at 0.
};

/// How the weight and bias of a `Conv2d` or a `Linear` start.
enum class Init : std::uint8_t {
  uniform,            ///< PyTorch's default: both within 1 / sqrt(fan in) of 0.
  kaiming_normal,     ///< A variance of 2 / fan out, for deep networks with ReLU. The bias is 0.
  small_normal,       ///< A standard deviation of 0.01. The bias is 0.
  transformer_normal  ///< One of 0.02, as in transformers and ConvNeXt. The bias is 0.
};

/// How a layer can be divided among workers, besides by samples. That goes along the first axis of
/// a sample: the channels of an image, or the features of a flat one. For a sequence see
/// `TokenUse`.
enum class Divisible : std::uint8_t {
  samples_only,
  /// The same, but its parameters are so few that `ModelParallel` leaves it whole.
  samples_suffice,
  /// Each channel of the input gives an equal run of the output's first axis, from its own row of
  /// any parameter.
  channelwise,
  /// Likewise for each of its `head_groups()`, which are equal runs of each input's features.
  heads,
  /// A range of outputs needs those rows of each parameter, and the whole input or, if the first
  /// parameter has groups, the inputs of its groups.
  outputs,
  /// That; or a range of inputs and those columns of the first parameter give a term of all
  /// outputs.
  outputs_or_inputs,
  /// Its parameter is a table, and a range of its rows gives a term of all outputs.
  table_rows
};

/// What a layer needs of a sequence, [tokens, features]. One that says so is divided along the last
/// axis, the features, and its `StageSetup` counts those.
enum class TokenUse : std::uint8_t {
  unknown,  ///< It gets whole samples.
  all_together,
  in_order,   ///< It keeps what it needs of earlier tokens, if the workload `continues`.
  each_alone  ///< It may get any run of tokens: see `Workload::rows`.
};

/// Required:
///   static constexpr std::string_view name;
///   constexpr Shape output_shape(const Shape& input) const;        throws ShapeError
///   template <Backend B> std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>&) const;
/// Optional:
///   constexpr std::vector<ParameterSpec> parameters(const Shape& input) const;
///   constexpr Index flops(const Shape& input) const;               forward, for one sample
///   static constexpr Divisible divisible;
///   constexpr TokenUse token_use() const;
///   constexpr Index integer_inputs() const;                        inputs are whole, and below it
///   std::string settings() const;                                  what else decides its output
///   std::string training_settings() const;                         and what only its training
///   static constexpr bool acts_only_in_training;
/// A layer with several inputs takes a shape for each, in the first three of these functions.
template <class L>
concept Layer = std::copy_constructible<L> && requires(const L layer, const Shape& input) {
  { L::name } -> std::convertible_to<std::string_view>;
  { layer.output_shape(input) } -> std::same_as<Shape>;
};

namespace detail {

constexpr bool is_sequence(const Shape& sample) { return sample.rank() == 2; }

/// The size of the axis along which a sample is split.
constexpr Index features_of(const Shape& sample) {
  return sample.rank() == 0 ? 1 : sample[is_sequence(sample) ? 1 : 0];
}

/// Its pixels or tokens; or else it is one row.
constexpr Index rows_in(const Shape& sample) {
  return is_sequence(sample) ? sample[0] : sample.rank() == 3 ? sample[1] * sample[2] : 1;
}

/// What a layer of the library can be in a run of fused layers.
enum class Fusion : std::uint8_t {
  none,
  product,  ///< Its first.
  rows      ///< Any part of it, since its stage is a `RowStage`.
};

/// It names the layer, since one that is derived from that may have another stage.
template <class L>
struct FusionOf {
  Fusion part;
};

template <Layer L>
constexpr std::vector<ParameterSpec> parameters_of(const L& layer, const Shape& input) {
  if constexpr (requires { layer.parameters(input); }) return layer.parameters(input);
  return {};
}

template <Layer L>
constexpr Index flops_of(const L& layer, const Shape& input) {
  if constexpr (requires { layer.flops(input); }) return layer.flops(input);
  return 0;
}

template <std::copy_constructible L>
constexpr Divisible divisibility_of() {
  if constexpr (requires { L::divisible; }) return L::divisible;
  return Divisible::samples_only;
}

/// 0 for a layer that takes real numbers.
template <Layer L>
constexpr Index integer_inputs_of(const L& layer) {
  if constexpr (requires { layer.integer_inputs(); }) return layer.integer_inputs();
  return 0;
}

/// The height and width of a [channels, height, width] sample.
constexpr Size2 image_size(const Shape& input) {
  if (input.rank() != 3) throw ShapeError("it needs an image, [channels, height, width]");
  return {input[1], input[2]};
}

/// A weight and, if wanted, a bias for each of its rows.
constexpr std::vector<ParameterSpec> weight_and_bias(const Shape& weight, ParameterRole role,
                                                     Index groups, bool bias, Init init) {
  const Index fan_in = weight.without_first().elements();
  std::vector<ParameterSpec> specs{{"weight", weight, fan_in, role, groups}};
  const Index fan_out = weight.elements() / weight[1];
  if (init == Init::kaiming_normal) specs[0].variance = 2 / static_cast<double>(fan_out);
  if (init == Init::small_normal) specs[0].variance = 1e-4;
  if (init == Init::transformer_normal) specs[0].variance = 4e-4;
  if (bias) specs.push_back({"bias", {weight[0]}, init == Init::uniform ? fan_in : 0});
  return specs;
}

/// The weight and bias of a normalisation, which at first change nothing.
constexpr std::vector<ParameterSpec> scale_and_shift(Index size) {
  return {{.name = "weight", .shape = {size}, .initial = 1}, {.name = "bias", .shape = {size}}};
}

}  // namespace detail
}  // namespace dlpar
