// A stage without its back end's type, as the executor runs it.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <dlpar/backend/typed_backend.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>
#include <dlpar/graph/wiring.hpp>

namespace dlpar::detail {

/// Like `Pass`.
struct AnyPass {
  Workload workload = {};
  Random random{};
  Buffer places = {};
  std::array<Buffer, max_layer_inputs> inputs = {};
  std::array<Buffer, max_layer_inputs> input_gradients = {};
  Buffer output = {};
  Buffer output_gradient = {};
  Buffer saved = {};
  Buffer scratch = {};
  bool accumulates = false;
  FunctionRef<void(Index)> on_rows = {};
};

/// Like `GradientSink`.
class AnyGradientSink {
 public:
  virtual void apply(Index offset, const Buffer& piece) = 0;
  virtual Buffer worth_prefetching(int which) const = 0;

 protected:
  ~AnyGradientSink() = default;
};

/// Where a parameter's gradient is to be left: in `sink`, unless that is null.
struct GradientPlace {
  Buffer gradient;
  AnyGradientSink* sink;
  bool accumulates;
};

/// Like `StageSetup`.
struct AnyStageSetup {
  AnyBackend& backend;
  std::string_view layer;
  Shape input;
  Range inputs;
  Range outputs;
  std::span<const ParameterSpec> specs;
  std::span<const Buffer> parameters;
  Epilogue epilogue;
  bool by_inputs;
  std::function<void(const Buffer&)> sum_over_workers;
  bool has_all_samples = false;
  bool is_narrow = false;
};

class AnyStage {
 public:
  virtual ~AnyStage() = default;

  virtual Needs prepare(const Workload& workload) = 0;
  virtual void forward(const AnyPass& pass) = 0;
  virtual void backward(const AnyPass& pass) = 0;
  /// Only of a `RowStage`.
  virtual void take(RowStep /*step*/, const AnyPass& /*pass*/, Range /*rows*/) {}
  /// For the next backward pass.
  virtual void direct_gradient(Index parameter, const GradientPlace& place) = 0;
  /// For all later passes.
  virtual void direct_weights(Index parameter, const Buffer& weights) = 0;
};

using StageMaker = std::function<std::unique_ptr<AnyStage>(const AnyStageSetup&)>;

template <Backend B>
using TypedStageMaker = FunctionRef<std::unique_ptr<Stage<B>>(const StageSetup<B>&)>;

template <Backend B>
class TypedStage final : public AnyStage {
 public:
  TypedStage(const AnyStageSetup& setup, TypedStageMaker<B> make)
      : parameters_(setup.parameters.size()), sinks_(setup.parameters.size()) {
    for (std::size_t p = 0; p < parameters_.size(); ++p) {
      const Values<B> values = typed<B>(setup.parameters[p]);
      parameters_[p].values = values;
      parameters_[p].role = setup.specs[p].role;
      if (setup.specs[p].change == Change::by_forward_pass) parameters_[p].statistic = values;
    }
    stage_ = make({native<B>(setup.backend),
                   setup.input,
                   setup.inputs,
                   setup.outputs,
                   {parameters_, setup.layer},
                   setup.epilogue,
                   setup.by_inputs,
                   [sum = setup.sum_over_workers](Values<B> values) { sum(Buffer::of(values)); },
                   {},
                   setup.has_all_samples,
                   setup.is_narrow});
  }

  Needs prepare(const Workload& workload) override { return stage_->prepare(workload); }
  void forward(const AnyPass& pass) override { stage_->forward(with_type(pass)); }
  void backward(const AnyPass& pass) override { stage_->backward(with_type(pass)); }
  void take(RowStep step, const AnyPass& pass, Range rows) override {
    static_cast<RowStage<B>&>(*stage_).take(step, with_type(pass), rows);
  }

  void direct_gradient(Index parameter, const GradientPlace& place) override {
    sinks_[parameter].target = place.sink;
    parameters_[parameter].sink = place.sink != nullptr ? &sinks_[parameter] : nullptr;
    parameters_[parameter].gradient = typed<B>(place.gradient);
    parameters_[parameter].accumulates = place.accumulates;
  }

  void direct_weights(Index parameter, const Buffer& weights) override {
    Parameter<B>& own = parameters_[parameter];
    own.values = typed<B>(weights);
    if (!own.statistic.empty()) own.statistic = typed<B>(weights);
  }

 private:
  struct Sink final : GradientSink<B> {
    void apply(Index offset, Values<B> piece) override { target->apply(offset, Buffer::of(piece)); }
    ConstValues<B> worth_prefetching(int which) const override {
      return typed<B>(target->worth_prefetching(which));
    }
    AnyGradientSink* target = nullptr;
  };

  static Pass<B> with_type(const AnyPass& pass) {
    Pass<B> own{{pass.workload.samples, typed<B>(pass.inputs[0]), typed<B>(pass.output),
                 typed<B>(pass.saved), typed<B>(pass.scratch), typed<B>(pass.output_gradient),
                 typed<B>(pass.input_gradients[0]), pass.accumulates, pass.on_rows},
                pass.workload,
                typed<B, const Index>(pass.places),
                pass.random};
    for (int k = 1; k < max_layer_inputs; ++k) {
      own.other_inputs.at(k - 1) = typed<B>(pass.inputs.at(k));
      own.other_gradients.at(k - 1) = typed<B>(pass.input_gradients.at(k));
    }
    return own;
  }

  std::vector<Parameter<B>> parameters_;
  std::vector<Sink> sinks_;
  std::unique_ptr<Stage<B>> stage_;
};

template <Backend B>
std::unique_ptr<AnyStage> erase_stage(const AnyStageSetup& setup, TypedStageMaker<B> make) {
  return std::make_unique<TypedStage<B>>(setup, make);
}

}  // namespace dlpar::detail
