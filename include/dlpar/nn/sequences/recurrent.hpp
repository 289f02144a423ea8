#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/nn/layers/dropout.hpp>
#include <dlpar/nn/layers/linear.hpp>
#include <dlpar/nn/sequences/padding.hpp>
#include <dlpar/nn/sequences/recurrence_stage.hpp>

namespace dlpar {
namespace detail {

/// One direction of one layer, whose parameters have PyTorch's names.
struct RecurrentPart {
  Index features;
  Index gates;
  bool bias;
  Index layer;
  bool reverse;

  std::string parameter_suffix() const { return text("_l", layer, reverse ? "_reverse" : ""); }

  constexpr std::vector<ParameterSpec> specs(const char* weight_name, const char* bias_name,
                                             Index inputs) const {
    std::vector<ParameterSpec> all{
        {weight_name, {gates * features, inputs}, features, ParameterRole::token_weight}};
    if (bias) all.push_back({bias_name, {gates * features}, features});
    return all;
  }
};

struct RecurrentInput : RecurrentPart {
  static constexpr std::string_view name = Linear::name;
  static constexpr Divisible divisible = Linear::divisible;

  static constexpr TokenUse token_use() { return TokenUse::each_alone; }
  constexpr Shape output_shape(const Shape& input) const {
    require_sequence(input);
    if (gates < 1) throw ShapeError("gates must be positive");
    return linear().output_shape(input);
  }
  constexpr Index flops(const Shape& input) const { return linear().flops(input); }
  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    return specs("weight_ih", "bias_ih", input[1]);
  }

  static constexpr std::string_view stored_as = "RecurrentInput";
  void list_fields(FieldsOf<RecurrentInput> field) {
    field("features", features)("gates", gates)("bias", bias)("layer", layer)("reverse", reverse);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return linear().make_stage(setup);
  }

  constexpr Linear linear() const { return {gates * features, bias}; }
};

/// Split by features, its workers would have to meet at every token.
template <class Kind>
struct Recurrence : RecurrentPart {
  static constexpr std::string_view name = Kind::name;
  static constexpr Divisible divisible = Divisible::samples_suffice;

  std::optional<Index> padding_token;

  constexpr TokenUse token_use() const {
    return reverse ? TokenUse::all_together : TokenUse::in_order;
  }
  constexpr Shape output_shape(const Shape& input) const {
    if (!is_sequence(input) || input[1] != gates * features)
      throw ShapeError("it needs a RecurrentInput before it");
    return {input[0], features};
  }
  constexpr Index flops(const Shape& input) const { return 2 * features * input.elements(); }
  constexpr std::vector<ParameterSpec> parameters(const Shape& /*input*/) const {
    return specs("weight_hh", "bias_hh", features);
  }
  std::string settings() const {
    return with_padding(list_settings({{"reverse", reverse}}), padding_token);
  }

  static constexpr std::string_view stored_as =
      Kind::gates == 4 ? "LstmRecurrence" : "GruRecurrence";
  void list_fields(FieldsOf<Recurrence> field) {
    gates = Kind::gates;
    field("features", features)("bias", bias)("layer", layer)("reverse", reverse)("padding_token",
                                                                                  padding_token);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<RecurrenceStage<B, Kind>>(setup, reverse, padding_token.value_or(-1));
  }
};

/// Puts the features of two sequences of one shape side by side.
struct BothDirections {
  static constexpr std::string_view name = "BothDirections";

  static constexpr Shape output_shape(const Shape& input) {
    require_sequence(input);
    return {input[0], 2 * input[1]};
  }

  static void list_fields(FieldsOf<BothDirections> /*field*/) {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<ConcatenationStage<B>>(setup, setup.input, setup.input[0]);
  }
};

template <class Kind>
struct Recurrent {
  Index features = 0;  ///< Of the state. With both directions the output has twice as many.
  Index layers = 1;
  bool bidirectional = false;
  double dropout = 0;  ///< Between layers.
  bool bias = true;
  /// These tokens are passed over, as in a packed sequence, and their outputs are zero.
  std::optional<Index> padding_token = std::nullopt;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    if (!is_sequence(input.shape))
      throw ShapeError(
          text(Kind::name, " needs a sequence, [tokens, features], not ", input.shape));
    if (features < 1 || layers < 1)
      throw ShapeError(text(Kind::name, ": features and layers must be positive"));
    Node x = input;
    for (Index layer = 0; layer < layers; ++layer) {
      const Node given = w.add(DropoutIfAny{layer > 0 ? dropout : 0}, x);
      const auto direction = [&](bool reverse) {
        const RecurrentPart part{features, Kind::gates, bias, layer, reverse};
        return add_with_padding(w, Recurrence<Kind>{part, padding_token},
                                w.add(RecurrentInput{part}, given));
      };
      x = direction(false);
      if (bidirectional) x = w.join(BothDirections{}, x, direction(true));
    }
    return x;
  }
};

}  // namespace detail

/// PyTorch's `LSTM` with `batch_first`. It starts from zeros, and gives the state after each token.
using Lstm = detail::Recurrent<detail::LstmCell>;
/// Likewise its `GRU`.
using Gru = detail::Recurrent<detail::GruCell>;

}  // namespace dlpar
