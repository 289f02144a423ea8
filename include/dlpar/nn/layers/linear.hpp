#pragma once

#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {
namespace detail {

/// If the layer is split by inputs, each bias is added to the term of just one worker.
template <Backend B, class Operation>
class LinearStage final : public Stage<B> {
 public:
  LinearStage(const StageSetup<B>& setup, Index features)
      : backend_(setup.backend),
        product_(setup.backend, LinearProblem{setup.inputs.size(),
                                              setup.by_inputs ? features : setup.outputs.size(),
                                              setup.epilogue.relu}),
        parameters_(setup.parameters),
        rows_(rows_in(setup.input)),
        all_biases_(setup.by_inputs && parameters_.size() > 1 ? features : 0),
        own_biases_(setup.outputs) {}

  Needs prepare(const Workload& workload) override {
    Needs needs = product_.prepare(workload.rows(rows_), workload.mode);
    needs.forward_scratch += all_biases_;
    needs.backward_scratch += all_biases_;
    return needs;
  }

  void forward(const Pass<B>& pass) override {
    Weights<B> weights = weights_of<B>(parameters_);
    if (all_biases_ > 0) {
      const Values<B> all = room_for_biases(pass);
      zero(backend_, all);
      copy(weights.bias, all.subspan(own_biases_.begin, own_biases_.size()));
      weights.bias = all;
    }
    product_.forward(pass, weights);
  }

  void backward(const Pass<B>& pass) override {
    Weights<B> weights = weights_of<B>(parameters_);
    const Values<B> own = weights.bias_gradient;
    const bool has_a_part = all_biases_ > 0 && !own.empty();
    if (has_a_part) weights.bias_gradient = room_for_biases(pass);
    product_.backward(pass, weights);
    if (has_a_part) copy(weights.bias_gradient.subspan(own_biases_.begin), own);
  }

 private:
  Values<B> room_for_biases(const Pass<B>& pass) const {
    return pass.scratch.subspan(pass.scratch.size() - all_biases_);
  }

  void copy(ConstValues<B> from, Values<B> to) const {
    backend_.copy_rows(1, std::ssize(to), from, 0, to, 0);
  }

  B& backend_;
  Operation product_;
  std::span<const Parameter<B>> parameters_;
  Index rows_;        // of a sample
  Index all_biases_;  // if it has only some of them
  Range own_biases_;
};

}  // namespace detail

/// PyTorch's `Linear`, on flat samples or on each token of a sequence. The number of inputs is
/// inferred.
struct Linear {
  static constexpr std::string_view name = "Linear";
  static constexpr Divisible divisible = Divisible::outputs_or_inputs;
  static constexpr detail::FusionOf<Linear> fusion{detail::Fusion::product};

  Index features = 0;
  bool bias = true;
  Init init = Init::uniform;
  /// If positive, the weight starts normal with this deviation and the bias at 0, whatever `init`
  /// is.
  double deviation = 0;

  static constexpr TokenUse token_use() { return TokenUse::each_alone; }

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() != 1 && !detail::is_sequence(input))
      throw ShapeError("it needs a flat input or a sequence; put Flatten{} before it");
    if (features < 1) throw ShapeError("features must be positive");
    if (!(deviation >= 0)) throw ShapeError("deviation must not be negative");
    return input.with(input.rank() - 1, features);
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    std::vector<ParameterSpec> specs = detail::weight_and_bias(
        {features, detail::features_of(input)},
        detail::is_sequence(input) ? ParameterRole::token_weight : ParameterRole::linear_weight, 1,
        bias, deviation > 0 ? Init::transformer_normal : init);
    if (deviation > 0) specs[0].variance = deviation * deviation;
    return specs;
  }

  constexpr Index flops(const Shape& input) const { return 2 * features * input.elements(); }

  static constexpr bool absorbs(const Shape& input, const detail::Epilogue& epilogue) {
    return !detail::is_sequence(input) && !epilogue.max_pool && !epilogue.at_most_6;
  }

  void list_fields(detail::FieldsOf<Linear> field) { field("features", features)("bias", bias); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    if (detail::is_sequence(setup.input))
      return std::make_unique<detail::LinearStage<B, typename B::TokenLinear>>(setup, features);
    return std::make_unique<detail::LinearStage<B, typename B::Linear>>(setup, features);
  }
};

}  // namespace dlpar
