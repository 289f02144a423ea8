#pragma once

#include <memory>
#include <optional>
#include <utility>

#include <dlpar/data/batch.hpp>
#include <dlpar/train/fit.hpp>
#include <dlpar/train/parameters.hpp>
#include <dlpar/train/setup_checks.hpp>

namespace dlpar {

/// One worker's part of a training run. Its type does not depend on the network, the plan or the
/// optimizer. `fit`, `step`, `evaluate` and `predict` are collective: every worker calls them with
/// the same data, reads only its own share, and gets the same result.
template <Backend B, class Target = Index>
class Trainer {
  using Engine = detail::Engine<B, Target>;

 public:
  using Scalar = typename B::Scalar;

  /// Use `make_trainer`.
  template <LossFor<B> L, OptimizerFor<B> O>
  Trainer(const AnyPlan& plan, Group& group, detail::LayerList<B> layers, const L& loss,
          const O& optimizer, const TrainerOptions<B>& options) {
    detail::apply_patterns(options.parameters, layers.info());
    const Arrangement arrangement = plan.arrange(layers.info());
    const detail::Setup setup{B::name,      sizeof(Scalar),        optimizer.state_count(),
                              options.seed, options.communication, options.gradients,
                              options.top_k};
    detail::check_setup(group, plan, arrangement, layers.info(), setup);
    engine_ = std::make_unique<Engine>(group, plan, arrangement, layers,
                                       detail::Objective<B, Target>(loss, layers.output_shape()),
                                       detail::UpdateRule<B>(optimizer), options);
    detail::check_exchange(group, traits());
  }

  Group& group() const { return engine_->worker().peers.world; }
  Parameters<B> parameters() const { return Parameters<B>(engine_->worker()); }
  const Shape& input_shape() const { return engine_->input_shape(); }
  const Shape& output_shape() const { return engine_->output_shape(); }
  /// Taken so far, by `fit` and `step` together.
  Index steps() const { return engine_->steps(); }
  /// What this worker holds: its weights, the optimizer's state, and the buffers of its largest
  /// step.
  Index memory_bytes() const {
    return engine_->scalars_held() * static_cast<Index>(sizeof(Scalar));
  }
  /// Of the last step, before clipping. It is measured only for clipping or for the optimizer.
  std::optional<double> gradient_norm() const { return engine_->gradient_norm(); }

  /// Trains for whole epochs. Another call goes on from the weights, momentum and random numbers
  /// that this one leaves, and starts its own schedule; but the first after a checkpoint has been
  /// loaded continues that run. Throws `DivergenceError` if the loss is not finite.
  template <DatasetOf<Scalar, Target> D, Callback... Callbacks>
  Progress fit(const D& data, const FitOptions& options, Callbacks&&... callbacks) {
    check_data("fit", data, options.batch);
    const std::array listeners{detail::Listener{}, detail::Listener::of(callbacks)...};
    return detail::Fit<B, Target>(*engine_, bookmark_, detail::Source<Scalar>::of(data),
                                  targets_of(data), options, listeners)
        .run();
  }

  /// One update from all of `batch`, which is any dataset. Returns the metrics before the update.
  template <DatasetOf<Scalar, Target> D>
  Metrics step(const D& batch, double lr_factor = 1) {
    check_data("step", batch, 1);
    if (batch.size() == 0) throw Error("step: the batch is empty");
    detail::checked_factor(lr_factor);
    bookmark_ = {};
    Metrics metrics;
    group().abort_on_failure([&] {
      const detail::Selection all{{0, static_cast<Index>(batch.size())},
                                  {},
                                  engine_->random(detail::RandomUse::augmentation).fork(steps())};
      metrics = engine_->score(detail::Purpose::train, all, detail::Source<Scalar>::of(batch),
                               targets_of(batch), lr_factor);
    });
    if (!traits().in_lockstep) engine_->worker().settle();
    return engine_->sum_over_workers(metrics);
  }

  template <DatasetOf<Scalar, Target> D>
  Metrics evaluate(const D& data, const InferenceOptions& options = {}) {
    check_data("evaluate", data, options.batch);
    Metrics own;
    engine_->for_each_batch(detail::Source<Scalar>::of(data), options.batch,
                            [&](const detail::Selection& batch, typename Engine::ReadInput inputs) {
                              own += engine_->score(detail::Purpose::evaluate, batch, inputs,
                                                    targets_of(data));
                            });
    return engine_->sum_over_workers(own);
  }

  /// The network's outputs, [samples, ...]: logits, for a classifier.
  template <InputsOf<Scalar> D>
  Tensor<Scalar> predict(const D& data, const InferenceOptions& options = {}) {
    check_data("predict", data.size(), data.input_shape(), options.batch);
    return engine_->predict(detail::Source<Scalar>::of(data), options.batch);
  }

  /// Integers usually need scaling, so they go in an `InputBatch` with their divisor.
  template <TensorLike X>
    requires std::floating_point<ElementOf<X>>
  Tensor<Scalar> predict(const X& inputs, const InferenceOptions& options = {}) {
    return predict(InputBatch(inputs), options);
  }

  // For the library.

  detail::Worker<B>& worker() const { return engine_->worker(); }

  /// All that a checkpoint needs beside the tensors.
  detail::RunState state() const {
    detail::RunState state = engine_->state();
    state.fit = bookmark_.position;
    if (state.fit && bookmark_.callback_states) state.fit->callbacks = bookmark_.callback_states();
    return state;
  }

  void resume(const detail::RunState& state) {
    engine_->resume(state);
    bookmark_.position = state.fit;
    bookmark_.is_to_be_continued = true;
  }

 private:
  template <class D>
  static auto targets_of(const D& data) {
    return [&data](Index sample, std::span<Target> target) { data.read_target(sample, target); };
  }

  const detail::ExchangeTraits& traits() const { return engine_->worker().peers.traits(); }

  template <class D>
  void check_data(const char* operation, const D& data, Index batch) const {
    check_data(operation, data.size(), data.input_shape(), batch, data.target_shape(),
               targets_of(data));
  }

  /// Collective, in one reduction. Targets are checked now, and not after hours of training.
  void check_data(const char* operation, Index samples, const Shape& input, Index batch,
                  const Shape& target = {}, typename Engine::ReadTarget targets = {}) const {
    const bool input_fits = input == engine_->input_shape();
    const bool target_fits = !targets || target == engine_->target_shape();
    const auto check_targets = [&] {
      if (!targets || !target_fits) return;
      engine_->check_targets(Partition{samples, group().size()}[group().rank()], targets);
    };
    detail::fail_together<Error>(
        group(), check_targets, operation,
        {{"the number of samples", samples},
         {"the batch", batch},
         {"whether the data has the right shape", input_fits && target_fits}});
    detail::check_inputs(operation, batch, engine_->input_shape(), input);
    if (!target_fits) {
      throw ShapeError(detail::text(operation, ": the loss takes targets of ",
                                    engine_->target_shape(), " for each sample, but the data has ",
                                    target));
    }
  }

  std::unique_ptr<Engine> engine_;
  detail::Bookmark bookmark_;
};

/// Collective: makes this worker's trainer, under a plan given as a value.
/// `group` must outlive it.
template <Backend B, LossFor<B> L, OptimizerFor<B> O, LayerOrBlock... Parts>
auto make_trainer(const AnyPlan& plan, Group& group, const Sequential<Parts...>& network,
                  const L& loss, const O& optimizer, const TrainerOptions<B>& options = {}) {
  using Target = typename L::template Target<typename B::Scalar>;
  return Trainer<B, Target>(plan, group, detail::LayerList<B>(network), loss, optimizer, options);
}

/// The same under a plan given as a type: `make_trainer<Hybrid<Ring>, Cpu<float>>(world, ...)`.
template <Plan P, Backend B, LossFor<B> L, OptimizerFor<B> O, LayerOrBlock... Parts>
auto make_trainer(Group& group, const Sequential<Parts...>& network, const L& loss,
                  const O& optimizer, const TrainerOptions<B>& options = {}) {
  return make_trainer<B>(P{}, group, network, loss, optimizer, options);
}

}  // namespace dlpar
