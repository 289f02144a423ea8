#pragma once

#include <array>
#include <concepts>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/graph/builder.hpp>
#include <dlpar/nn/blocks/sequential.hpp>
#include <dlpar/train/trainer_core.hpp>

namespace dlpar {

/// One worker's part of a training run. Its type does not depend on the network, the plan or the
/// optimizer. `fit`, `step`, `evaluate` and `predict` are collective: every worker calls them with
/// the same data, works on its own share, and gets the same result. The trainer learns the names
/// of classes and columns from what it first trains on, and matches later data by them.
template <Backend B, class Target = Index>
class Trainer {
  using Data = detail::AnyDataset;

 public:
  using Scalar = typename B::Scalar;

  /// Use `make_trainer`.
  template <detail::LossOrLosses<B> L, OptimizerFor<B> O>
  Trainer(const AnyPlan& plan, Group& group, const detail::GraphBuilder<B>& graph, const L& loss,
          const O& optimizer, const TrainerOptions<B>& options)
      : core_(
            plan, group, graph, detail::make_backend<B>(options.backend, group.local_rank()),
            detail::erase_losses<B>(loss, graph.outputs()), detail::erase_optimizer<B>(optimizer),
            {options.seed, options.communication, options.gradients, options.top_k, options.readers,
             options.parameters, options.traced_steps, options.memory, options.reproducible}) {}

  Group& group() const { return core_.group(); }
  Parameters<B> parameters() const { return Parameters<B>(core_.worker()); }
  const Shape& input_shape() const { return core_.graph().input_shape(); }
  const Shape& output_shape() const { return core_.graph().output_shape(); }
  /// Taken so far, by `fit` and `step` together.
  Index steps() const { return core_.steps(); }
  /// What this worker holds: its weights, the optimizer's state, and the buffers of its largest
  /// step.
  Index memory_bytes() const { return core_.memory_bytes(); }
  /// Of the last step, before clipping. It is measured only for clipping or for the optimizer.
  std::optional<double> gradient_norm() const { return core_.gradient_norm(); }
  /// The instructions that this worker runs for a step on such a batch, a line for each.
  std::string program(Index batch) const { return core_.program(batch); }

  /// Trains for whole epochs, or for some steps. Another call goes on from the weights, momentum
  /// and random numbers that this one leaves, and starts its own schedule; but the first after a
  /// checkpoint has been loaded continues that run. Throws `DivergenceError` if the loss is not
  /// finite.
  template <InputsOf<Scalar> D, Callback... Callbacks>
  Progress fit(const D& data, const FitOptions& options, Callbacks&&... callbacks) {
    const std::array listeners{detail::Listener{}, detail::Listener::of(callbacks)...};
    return core_.fit(Data::samples_of<Scalar, Target>(data), options, listeners);
  }

  /// One update from all of `batch`, which is any dataset. Returns the metrics before the update.
  template <InputsOf<Scalar> D>
  Metrics step(const D& batch, double lr_factor = 1) {
    return core_.step(Data::samples_of<Scalar, Target>(batch), lr_factor);
  }

  template <InputsOf<Scalar> D>
  Metrics evaluate(const D& data, const InferenceOptions& options = {}) {
    return core_.evaluate(Data::samples_of<Scalar, Target>(data), options);
  }

  /// For a classifier: its answers against the labels, class by class.
  template <InputsOf<Scalar> D>
  Confusion confusion(const D& data, const InferenceOptions& options = {}) {
    return core_.confusion(Data::samples_of<Scalar, Target>(data), options);
  }

  /// The outputs that the next `step` would compute from this batch, with its dropout and its
  /// statistics. Nothing changes.
  template <InputsOf<Scalar> D>
  Tensor<Scalar> forward(const D& batch) {
    return forward_from(Data::inputs_of<Scalar>(batch));
  }

  template <TensorLike X>
    requires std::floating_point<ElementOf<X>>
  Tensor<Scalar> forward(const X& inputs) {
    return forward_from(Data::rows_of<Scalar>(inputs));
  }

  /// The gradient of the batch's loss with respect to its inputs, or to the one of that name. The
  /// layers work as in `step` or as in `predict`, by the `mode`. Nothing changes.
  template <InputsOf<Scalar> D>
  Tensor<Scalar> input_gradient(const D& batch, Mode mode, std::string_view input = {}) {
    const Data data = Data::samples_of<Scalar, Target>(batch);
    return detail::filled_tensor<Scalar>(
        [&](detail::MakeRoom room) { core_.input_gradient(data, mode, input, room); });
  }

  /// Collective. While `use` runs, the weights are the average that a `WithAverage` optimizer
  /// keeps: to evaluate, to predict or to save a model.
  void with_average(FunctionRef<void()> use) { core_.with_average(use); }

  /// The network's outputs, [samples, ...]: logits for a classifier, and for a table's regression
  /// answers in the targets' own units.
  template <InputsOf<Scalar> D>
  Tensor<Scalar> predict(const D& data, const InferenceOptions& options = {}) {
    return predict_from(Data::inputs_of<Scalar>(data), options);
  }

  /// Its columns are found by name, and encoded as in training.
  Tensor<Scalar> predict(const Table& rows, const InferenceOptions& options = {}) {
    return predict(core_.transform_for_tables().inputs(rows), options);
  }

  /// Integers usually need scaling, so they go in an `InputBatch` with their divisor.
  template <TensorLike X>
    requires std::floating_point<ElementOf<X>>
  Tensor<Scalar> predict(const X& inputs, const InferenceOptions& options = {}) {
    return predict_from(Data::rows_of<Scalar>(inputs), options);
  }

  /// In the order of the outputs. It is empty until the trainer has learnt some.
  const std::vector<std::string>& class_names() const { return core_.class_names(); }

  /// Lets the trainer learn other classes or columns from the next data that it trains on.
  void forget_names() { core_.forget_names(); }

  // For the library.

  detail::TrainerCore& core() { return core_; }
  const detail::TrainerCore& core() const { return core_; }

 private:
  Tensor<Scalar> predict_from(const Data& data, const InferenceOptions& options) {
    return detail::filled_tensor<Scalar>(
        [&](detail::MakeRoom room) { core_.predict(data, options, room); });
  }

  Tensor<Scalar> forward_from(const Data& data) {
    return detail::filled_tensor<Scalar>([&](detail::MakeRoom room) { core_.forward(data, room); });
  }

  detail::TrainerCore core_;
};

/// Collective: makes this worker's trainer, under a plan given as a value.
/// `group` must outlive it.
template <Backend B, detail::LossOrLosses<B> L, OptimizerFor<B> O, LayerOrBlock... Parts>
auto make_trainer(const AnyPlan& plan, Group& group, const Sequential<Parts...>& network,
                  const L& loss, const O& optimizer, const TrainerOptions<B>& options = {}) {
  using Target = typename L::template Target<typename B::Scalar>;
  return Trainer<B, Target>(plan, group, detail::GraphBuilder<B>(network), loss, optimizer,
                            options);
}

/// The same under a plan given as a type: `make_trainer<Hybrid<Ring>, Cpu<float>>(world, ...)`.
template <Plan P, Backend B, detail::LossOrLosses<B> L, OptimizerFor<B> O, LayerOrBlock... Parts>
auto make_trainer(Group& group, const Sequential<Parts...>& network, const L& loss,
                  const O& optimizer, const TrainerOptions<B>& options = {}) {
  return make_trainer<B>(P{}, group, network, loss, optimizer, options);
}

}  // namespace dlpar
