#pragma once

#include <memory>
#include <optional>
#include <utility>

#include <dlpar/data/batch.hpp>
#include <dlpar/data/learnt_names.hpp>
#include <dlpar/runtime/parameters.hpp>
#include <dlpar/train/checks/data_check.hpp>
#include <dlpar/train/checks/setup_checks.hpp>
#include <dlpar/train/fit.hpp>

namespace dlpar {

/// One worker's part of a training run. Its type does not depend on the network, the plan or the
/// optimizer. `fit`, `step`, `evaluate` and `predict` are collective: every worker calls them with
/// the same data, works on its own share, and gets the same result. The trainer learns the names
/// of classes and columns from what it first trains on, and matches later data by them.
template <Backend B, class Target = Index>
class Trainer {
  using Engine = detail::Engine<B, Target>;
  using Data = detail::AnyDataset<typename B::Scalar, Target>;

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
    description_ = {
        detail::describe_network(layers.info()),
        detail::describe_objective(layers.info(), detail::name_and_settings_of(loss)),
        detail::describe_optimizer(layers.info(), detail::name_and_settings_of(optimizer),
                                   options.gradients, options.parameters)};
    detail::check_setup(group, plan, arrangement, layers.info(), setup, description_);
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
    const std::array listeners{detail::Listener{}, detail::Listener::of(callbacks)...};
    return fit_on(Data::samples_of(data), options, listeners);
  }

  /// One update from all of `batch`, which is any dataset. Returns the metrics before the update.
  template <DatasetOf<Scalar, Target> D>
  Metrics step(const D& batch, double lr_factor = 1) {
    return step_on(Data::samples_of(batch), lr_factor);
  }

  template <DatasetOf<Scalar, Target> D>
  Metrics evaluate(const D& data, const InferenceOptions& options = {}) {
    return evaluate_on(Data::samples_of(data), options);
  }

  /// The network's outputs, [samples, ...]: logits for a classifier, and for a table's regression
  /// answers in the targets' own units.
  template <InputsOf<Scalar> D>
  Tensor<Scalar> predict(const D& data, const InferenceOptions& options = {}) {
    return predict_on(Data::inputs_of(data), options);
  }

  /// Its columns are found by name, and encoded as in training.
  Tensor<Scalar> predict(const Table& rows, const InferenceOptions& options = {}) {
    return predict(names_.transform_for_tables().inputs(rows), options);
  }

  /// Integers usually need scaling, so they go in an `InputBatch` with their divisor.
  template <TensorLike X>
    requires std::floating_point<ElementOf<X>>
  Tensor<Scalar> predict(const X& inputs, const InferenceOptions& options = {}) {
    return predict_on(Data::rows_of(inputs), options);
  }

  /// In the order of the outputs. It is empty until the trainer has learnt some.
  const std::vector<std::string>& class_names() const { return names_.classes; }

  /// Lets the trainer learn other classes or columns from the next data that it trains on.
  void forget_names() { names_ = {}; }

  // For the library.

  detail::Worker<B>& worker() const { return engine_->worker(); }

  const detail::TrainerDescription& description() const { return description_; }
  const detail::LearntNames& names() const { return names_; }
  bool has_accuracy() const { return engine_->has_accuracy(); }
  detail::Claim claim() const { return bookmark_.claim.lock(); }

  /// For a trial, which is fitted many times to data that its search has described once.
  void skip_descriptions() { describes_data_ = false; }

  void note_loaded(detail::LearntNames names, const std::string& digest) {
    names_ = std::move(names);
    // Only a run's very start counts: what a later fit starts from, an earlier one may have made.
    if (steps() == 0 && !digest.empty())
      first_weights_ = detail::digest_of(first_weights_ + digest);
  }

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
    first_weights_ = state.fit ? state.fit->description.first_weights : "";
  }

 private:
  Progress fit_on(const Data& given, const FitOptions& options,
                  std::span<const detail::Listener> listeners) {
    Data data = accept(given, {"fit", detail::Purpose::train, options.batch});
    detail::check_fit_options(group(), options, data.size());
    engine_->check_batch("fit", std::min(options.batch, data.size()));
    detail::FitRequest request{options, data.size(),
                               engine_->batches_in_epoch(data.size(), options.batch),
                               detail::count_states(listeners), engine_->state().seed};
    engine_->require_room("fit", detail::Purpose::train, request.largest_batch());
    request.description = describe_fit(given);
    const auto reconsider = [&](const detail::FitPosition& saved) {
      request.keep_batches_of(saved);
      if (request.has_data_of(saved)) return;
      // Data with noise of its own is no other data.
      request.description.data.note_what_varies(
          detail::describe_data(given, detail::thorough_digest));
    };
    const auto check = [&](const detail::RunState& saved) {
      if (saved.fit) reconsider(*saved.fit);
      return request.words_on_resuming(saved, bookmark_.is_to_be_continued ? -1 : steps());
    };
    const detail::Claim claim =
        options.checkpoints.load ? options.checkpoints.load(check) : nullptr;
    bookmark_.claim = claim;
    if (bookmark_.is_to_be_continued) {
      if (options.checkpoints.load)  // It has brought names of its own.
        data = accept(given, {"fit", detail::Purpose::train, options.batch});
      if (bookmark_.position) group().abort_on_failure([&] { reconsider(*bookmark_.position); });
    }
    names_.learn(data);
    first_weights_.clear();
    return detail::Fit<B, Target>(*engine_, bookmark_, data.inputs, targets_of(data), request,
                                  listeners)
        .run();
  }

  Metrics step_on(const Data& given, double lr_factor) {
    const Data batch = accept(given, {"step", detail::Purpose::train, 1, lr_factor});
    if (batch.size() == 0) throw Error("step: the batch is empty");
    // A later one may be the short last batch of an epoch.
    if (steps() == 0) engine_->check_batch("step", batch.size());
    detail::checked_factor(lr_factor);
    engine_->require_room("step", detail::Purpose::train, batch.size());
    names_.learn(batch);
    bookmark_ = {.claim = bookmark_.claim};
    first_weights_.clear();
    Metrics metrics;
    group().abort_on_failure([&] {
      const detail::Selection all{
          {0, batch.size()}, {}, engine_->random(detail::RandomUse::augmentation).fork(steps())};
      metrics =
          engine_->score(detail::Purpose::train, all, batch.inputs, targets_of(batch), lr_factor);
    });
    if (!traits().in_lockstep) engine_->worker().settle();
    return engine_->sum_over_workers(metrics);
  }

  Metrics evaluate_on(const Data& given, const InferenceOptions& options) {
    const Data data = accept(given, {"evaluate", detail::Purpose::evaluate, options.batch});
    engine_->require_room("evaluate", detail::Purpose::evaluate,
                          std::min(options.batch, data.size()));
    Metrics own;
    engine_->for_each_batch(data.inputs, options.batch,
                            [&](const detail::Selection& batch, typename Engine::ReadInput inputs) {
                              own += engine_->score(detail::Purpose::evaluate, batch, inputs,
                                                    targets_of(data));
                            });
    return engine_->sum_over_workers(own);
  }

  Tensor<Scalar> predict_on(const Data& given, const InferenceOptions& options) {
    const Data data = accept(given, {"predict", detail::Purpose::predict, options.batch});
    Tensor<Scalar> outputs = engine_->predict(data.inputs, options.batch);
    names_.restore_targets(std::span(outputs));
    return outputs;
  }

  static auto targets_of(const Data& data) {
    return [&data](Index sample, std::span<Target> target) { data.read_target(sample, target); };
  }

  const detail::ExchangeTraits& traits() const { return engine_->worker().peers.traits(); }

  /// Collective.
  detail::FitDescription describe_fit(const Data& data) const {
    if (!describes_data_) return {};
    detail::FitDescription fit{describe_together(group(), "fit", data, detail::thorough_digest),
                               description_.optimizer, first_weights_};
    fit.settings.add_all(detail::describe_augmentation(group(), data));
    return fit;
  }

  Data accept(const Data& given, const detail::DataUse& use) {
    return data_check_.accept(*engine_, names_, given, use);
  }

  std::unique_ptr<Engine> engine_;
  detail::TrainerDescription description_;
  detail::LearntNames names_;
  detail::DataCheck<B, Target> data_check_;
  detail::Bookmark bookmark_;
  std::string first_weights_;  // a digest of those loaded for the next fit
  bool describes_data_ = true;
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
