#pragma once

#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/data/batch.hpp>
#include <dlpar/data/shuffle.hpp>
#include <dlpar/optim/schedules.hpp>
#include <dlpar/train/engine.hpp>
#include <dlpar/train/parameters.hpp>
#include <dlpar/train/setup_checks.hpp>

namespace dlpar {

struct FitOptions {
  Index epochs = 1;
  Index batch = 128;  ///< Of all workers together. The last of an epoch may be short.
  bool shuffle = true;
  Schedule schedule = ConstantRate{};
};

struct InferenceOptions {
  Index batch = 128;  ///< Of all workers together.
};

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
  Trainer(const AnyPlan& plan, Group& group, const detail::LayerList<B>& layers, const L& loss,
          const O& optimizer, const TrainerOptions<B>& options) {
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
  /// that this one leaves, and starts its own schedule.
  template <DatasetOf<Scalar, Target> D, Callback... Callbacks>
  Progress fit(const D& data, const FitOptions& options, Callbacks&&... callbacks) {
    check_data("fit", data, options.batch);
    return run_epochs(
        data.size(), inputs_of(data), targets_of(data), options,
        [&]([[maybe_unused]] const Progress& progress, [[maybe_unused]] bool ends_epoch) {
          detail::Votes votes;
          (votes.notify(callbacks, progress, ends_epoch), ...);
          return votes;
        });
  }

  /// One update from all of `batch`, which is any dataset. Returns the metrics before the update.
  template <DatasetOf<Scalar, Target> D>
  Metrics step(const D& batch, double lr_factor = 1) {
    check_data("step", batch, 1);
    if (batch.size() == 0) throw Error("step: the batch is empty");
    checked_factor(lr_factor);
    Metrics metrics;
    group().abort_on_failure([&] {
      metrics = engine_->score(detail::Purpose::train, {{0, static_cast<Index>(batch.size())}},
                               inputs_of(batch), targets_of(batch), lr_factor);
    });
    if (!traits().in_lockstep) engine_->worker().settle();
    return engine_->sum_over_workers(metrics);
  }

  template <DatasetOf<Scalar, Target> D>
  Metrics evaluate(const D& data, const InferenceOptions& options = {}) {
    check_data("evaluate", data, options.batch);
    Metrics own;
    for_each_batch(data.size(), options.batch, [&](Range samples) {
      own +=
          engine_->score(detail::Purpose::evaluate, {samples}, inputs_of(data), targets_of(data));
    });
    return engine_->sum_over_workers(own);
  }

  /// The network's outputs, [samples, ...]: logits, for a classifier.
  template <InputsOf<Scalar> D>
  Tensor<Scalar> predict(const D& data, const InferenceOptions& options = {}) {
    check_data("predict", data.size(), data.input_shape(), options.batch);
    const Index width = engine_->output_shape().elements();
    Tensor<Scalar> outputs(engine_->output_shape().batched(data.size()));
    for_each_batch(data.size(), options.batch, [&](Range samples) {
      engine_->predict({samples}, inputs_of(data),
                       std::span(outputs).subspan(samples.begin * width, samples.size() * width));
    });
    return outputs;
  }

  /// Integers usually need scaling, so they go in an `InputBatch` with their divisor.
  template <TensorLike X>
    requires std::floating_point<ElementOf<X>>
  Tensor<Scalar> predict(const X& inputs, const InferenceOptions& options = {}) {
    return predict(InputBatch(inputs), options);
  }

 private:
  template <class D>
  static auto inputs_of(const D& data) {
    return [&data](Index sample, std::span<Scalar> input) { data.read_input(sample, input); };
  }

  template <class D>
  static auto targets_of(const D& data) {
    return [&data](Index sample, std::span<Target> target) { data.read_target(sample, target); };
  }

  const detail::ExchangeTraits& traits() const { return engine_->worker().peers.traits(); }

  void for_each_batch(Index samples, Index batch, FunctionRef<void(Range)> task) const {
    engine_->worker().settle();
    batch = std::min(batch, samples);
    group().abort_on_failure([&] {
      for (Index first = 0; first < samples; first += batch) {
        task(detail::piece(first, batch, samples));
        // Or the servers, which have nothing to do, would wait for all batches in one deadline.
        if (traits().servers > 0) group().barrier();
      }
    });
  }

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
    if (batch < 1) {
      throw Error(detail::text(operation, ": the batch must be positive, not ", batch));
    }
    if (!input_fits) {
      throw ShapeError(detail::text(operation, ": the network takes samples of ",
                                    engine_->input_shape(), ", but the data has ", input));
    }
    if (!target_fits) {
      throw ShapeError(detail::text(operation, ": the loss takes targets of ",
                                    engine_->target_shape(), " for each sample, but the data has ",
                                    target));
    }
  }

  static double checked_factor(double factor) {
    if (std::isfinite(factor) && factor >= 0) return factor;
    throw Error(detail::text("the factor on the learning rate is ", factor));
  }

  Progress run_epochs(Index samples, typename Engine::ReadInput inputs,
                      typename Engine::ReadTarget targets, const FitOptions& options,
                      FunctionRef<detail::Votes(const Progress&, bool)> notify) {
    detail::require_agreement(group(), "fit",
                              {{"the epochs", options.epochs}, {"shuffling", options.shuffle}});
    if (samples == 0) throw Error("fit: the dataset is empty");
    if (!options.schedule) throw Error("fit: the schedule is empty");
    const Index batch = std::min(options.batch, samples);
    const Index most_epochs = Shape::max_elements / samples;
    if (options.epochs < 0 || options.epochs > most_epochs) {
      throw Error(
          detail::text("fit: epochs must be from 0 to ", most_epochs, ", not ", options.epochs));
    }
    const Index steps_per_epoch = detail::ceil_div(samples, batch);
    Progress progress{.rank = group().rank(),
                      .epochs = options.epochs,
                      .steps = options.epochs * steps_per_epoch};
    std::vector<Index> order(options.shuffle ? samples : 0);

    group().abort_on_failure([&] {
      for (bool stopped = false; !stopped && progress.step != progress.steps;) {
        const Range range = detail::piece(progress.step % steps_per_epoch * batch, batch, samples);
        if (range.begin == 0) {
          detail::draw_permutation(order,
                                   engine_->random(detail::RandomUse::shuffling).fork(steps()));
          ++progress.epoch;
          progress.this_epoch = {};
        }
        progress.lr_factor =
            checked_factor(options.schedule({progress.step, progress.steps, progress.epoch - 1}));
        const auto start = detail::Clock::now();
        const Metrics own = engine_->score(detail::Purpose::train, {range, order}, inputs, targets,
                                           progress.lr_factor);
        progress.last_step = traits().in_lockstep ? engine_->sum_over_workers(own) : own;
        progress.this_epoch += progress.last_step;
        progress.samples += range.size();
        ++progress.step;
        progress.seconds += std::chrono::duration<double>(detail::Clock::now() - start).count();
        stopped = anyone_stops(notify(progress, range.end == samples));
      }
    });
    if (!traits().in_lockstep) {
      engine_->worker().settle();
      progress.last_step = engine_->sum_over_workers(progress.last_step);
      progress.this_epoch = engine_->sum_over_workers(progress.this_epoch);
    }
    return progress;
  }

  bool anyone_stops(const detail::Votes& votes) {
    std::array stops{votes.stop ? 1 : 0};
    if (votes.cast) Butterfly::all_reduce(group(), stops);
    return stops[0] > 0;
  }

  std::unique_ptr<Engine> engine_;
};

/// Collective: makes this worker's trainer, under a plan given as a value.
/// `group` must outlive it.
template <Backend B, LossFor<B> L, OptimizerFor<B> O, Layer... Layers>
auto make_trainer(const AnyPlan& plan, Group& group, const Sequential<Layers...>& network,
                  const L& loss, const O& optimizer, const TrainerOptions<B>& options = {}) {
  using Target = typename L::template Target<typename B::Scalar>;
  return Trainer<B, Target>(plan, group, detail::LayerList<B>(network), loss, optimizer, options);
}

/// The same under a plan given as a type: `make_trainer<Hybrid<Ring>, Cpu<float>>(world, ...)`.
template <Plan P, Backend B, LossFor<B> L, OptimizerFor<B> O, Layer... Layers>
auto make_trainer(Group& group, const Sequential<Layers...>& network, const L& loss,
                  const O& optimizer, const TrainerOptions<B>& options = {}) {
  return make_trainer<B>(P{}, group, network, loss, optimizer, options);
}

}  // namespace dlpar
