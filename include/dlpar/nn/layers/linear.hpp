#pragma once

#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {

namespace detail {

/// A linear layer that is split by inputs. Each bias is added to the term of just one worker.
template <Backend B>
class LinearTermStage final : public Stage<B> {
  using T = typename B::Scalar;

 public:
  LinearTermStage(const StageSetup<B>& setup, Index features)
      : backend_(setup.backend),
        product_(setup.backend, LinearProblem{setup.inputs.size(), features}),
        parameters_(setup.parameters),
        features_(features),
        biases_(setup.parameters.size() > 1 ? setup.outputs : Range{}) {}

  Needs prepare(const Workload& workload) override {
    return product_.prepare(workload.samples, workload.mode);
  }

  void forward(const Pass<B>& pass) override {
    product_.forward(pass, {.weight = parameters_[0].values});
    backend_.for_each(pass.samples * biases_.size(),
                      AddBias{pass.output, parameters_.back().values, biases_, features_});
  }

  void backward(const Pass<B>& pass) override {
    if (!biases_.empty()) {
      const Entry<Values<B>> transposed{
          pass.output_gradient.subspan(pass.samples > 0 ? biases_.begin : 0), 1, features_};
      backend_.reduce_rows(pass.samples, transposed, Sum{}, T{}, parameters_[1].gradient);
    }
    const Parameter<B>& weight = parameters_[0];
    product_.backward(
        pass, {.weight = weight.values, .weight_gradient = weight.gradient, .sink = weight.sink});
  }

  struct AddBias {
    Values<B> y;
    ConstValues<B> bias;
    Range own;
    Index width;
    DLPAR_HOST_DEVICE void operator()(Index i) const {
      y[i / own.size() * width + own.begin + i % own.size()] += bias[i % own.size()];
    }
  };

 private:
  B& backend_;
  typename B::Linear product_;
  std::span<const Parameter<B>> parameters_;
  Index features_;
  Range biases_;
};

}  // namespace detail

/// PyTorch's `Linear`, on flat samples. The number of inputs is inferred.
struct Linear {
  static constexpr std::string_view name = "Linear";
  static constexpr Divisible divisible = Divisible::outputs_or_inputs;
  static constexpr detail::FusionOf<Linear> fusion{detail::Fusion::product};

  Index features = 0;
  bool bias = true;
  Init init = Init::uniform;

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() != 1) throw ShapeError("it needs a flat input; put Flatten{} before it");
    if (features < 1) throw ShapeError("features must be positive");
    return {features};
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    return detail::weight_and_bias({features, input[0]}, ParameterRole::linear_weight, 1, bias,
                                   init);
  }

  constexpr Index flops(const Shape& input) const { return 2 * features * input[0]; }

  static constexpr bool absorbs(const Shape& /*input*/, const detail::Epilogue& epilogue) {
    return !epilogue.max_pool && !epilogue.at_most_6;
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    if (setup.by_inputs) return std::make_unique<detail::LinearTermStage<B>>(setup, features);
    return std::make_unique<detail::OperationStage<B, typename B::Linear>>(
        setup, detail::LinearProblem{setup.input[0], setup.outputs.size(), setup.epilogue.relu});
  }
};

}  // namespace dlpar
