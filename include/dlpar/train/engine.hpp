// One batch from samples to metrics: feeds the pipeline, applies the loss, and sums over workers.
#pragma once

#include <array>
#include <functional>
#include <numeric>
#include <span>

#include <dlpar/nn/loss.hpp>
#include <dlpar/train/pipeline.hpp>
#include <dlpar/train/progress.hpp>

namespace dlpar {

template <Backend B>
struct TrainerOptions {
  std::uint64_t seed = 0;  ///< Of the first weights, dropout and shuffling.
  typename B::Options backend = {};
  CommunicationOptions communication = {};
};

}  // namespace dlpar

namespace dlpar::detail {

/// A loss without its type.
template <Backend B, class Target>
struct Objective {
  template <LossFor<B> L>
  Objective(const L& loss, const Shape& output)
      : target_shape(loss.target_shape(output)),
        evaluate(
            [loss](B& backend, const LossPass<B, Target>& pass) { loss.evaluate(backend, pass); }) {
    if constexpr (requires { loss.check_target(output, std::span<const Target>{}); }) {
      check = [loss, output](std::span<const Target> target) { loss.check_target(output, target); };
    }
  }

  Shape target_shape;
  std::function<void(B&, const LossPass<B, Target>&)> evaluate;
  std::function<void(std::span<const Target>)> check;
};

/// The samples of one batch: those that `order` lists, or else a range of the dataset.
struct Selection {
  Range range;
  std::span<const Index> order = {};

  Index size() const { return range.size(); }
  Index operator[](Index i) const {
    return order.empty() ? range.begin + i : order[range.begin + i];
  }
};

/// What each use of random numbers forks from the seed.
enum class RandomUse : std::uint8_t { initialisation, layers, shuffling };

template <Backend B, class Target>
class Engine {
  using T = typename B::Scalar;

 public:
  using ReadInput = FunctionRef<void(Index, std::span<T>)>;
  using ReadTarget = FunctionRef<void(Index, std::span<Target>)>;

  Engine(Group& group, const AnyPlan& plan, std::span<const Placement> placements,
         const LayerList<B>& layers, Objective<B, Target> objective, UpdateRule<B> rule,
         const TrainerOptions<B>& options)
      : worker_(group, plan, std::move(rule), options.backend),
        objective_(std::move(objective)),
        layers_(layers),
        seed_(options.seed),
        pipeline_(
            worker_,
            Lowering<B>::lower(worker_, layers_, placements, random(RandomUse::initialisation)),
            input_shape().elements(), options.communication),
        one_target_(objective_.target_shape.elements()) {}

  Worker<B>& worker() { return worker_; }
  const Shape& input_shape() const { return layers_.input_shape(); }
  const Shape& output_shape() const { return layers_.output_shape(); }
  const Shape& target_shape() const { return objective_.target_shape; }
  Index steps() const { return steps_; }
  Random random(RandomUse use) const { return Random(seed_).fork(static_cast<Index>(use)); }

  /// Throws, naming the sample, if the loss refuses any of these targets.
  void check_targets(Range samples, ReadTarget read) {
    for (Index sample = samples.begin; sample < samples.end && objective_.check; ++sample) {
      read_checked(read, sample, one_target_.span());
    }
  }

  /// Returns the sums over this worker's samples alone.
  Metrics train(const Selection& batch, ReadInput inputs, ReadTarget targets, double lr_factor) {
    const Metrics own = score(batch, inputs, targets, Mode::training);
    worker_.rule.lr_factor = lr_factor;
    pipeline_.backward_and_update();
    ++steps_;
    return own;
  }

  /// Runs forward, and returns the sums over this worker's samples alone.
  Metrics score(const Selection& batch, ReadInput inputs, ReadTarget targets, Mode mode) {
    const Range own = load_inputs(batch, inputs, mode);
    const Index count = own.size();
    const Index width = one_target_.size();
    const auto own_targets = at_least(targets_, count * width);
    worker_.backend.write(own_targets, [&](std::span<Target> host) {
      for (Index i = 0; i < count; ++i) {
        read_checked(targets, batch[own.begin + i], host.subspan(i * width, width));
      }
    });
    pipeline_.forward(random(RandomUse::layers).fork(steps_));

    // A gradient that is applied by itself stands for the whole batch.
    const int stands_for = worker_.exchange->traits().approximate ? worker_.workers : 1;
    const Values<B> results = at_least(per_sample_, 3 * count);
    objective_.evaluate(worker_.backend,
                        {.samples = count,
                         .outputs = output_shape().elements(),
                         .output = pipeline_.output(),
                         .targets = own_targets,
                         .losses = results.first(count),
                         .hits = results.subspan(count, count),
                         .scratch = results.last(count),
                         .gradient = pipeline_.output_gradient(),
                         .scale = static_cast<T>(stands_for) / static_cast<T>(batch.size())});
    Metrics metrics{count};
    worker_.backend.read(results.first(2 * count), [&](std::span<const T> host) {
      metrics.total_loss = std::accumulate(host.begin(), host.begin() + count, 0.0);
      metrics.hits = std::accumulate(host.begin() + count, host.end(), 0.0);
    });
    return metrics;
  }

  /// Gives every worker the outputs of the whole batch.
  void predict(const Selection& batch, ReadInput inputs, std::span<T> outputs) {
    const Index width = output_shape().elements();
    const Range own = load_inputs(batch, inputs, Mode::inference);
    pipeline_.forward(random(RandomUse::layers).fork(steps_));
    worker_.backend.read(pipeline_.output(), [&](std::span<const T> host) {
      std::copy(host.begin(), host.end(), outputs.begin() + own.begin * width);
    });
    if (!worker_.only_serves()) {
      worker_.communicator.gather(worker_.team, outputs, {batch.size(), worker_.workers, width});
    }
    if (worker_.workers < worker_.world.size()) Tree::broadcast(worker_.world, outputs);
  }

  Metrics sum_over_workers(const Metrics& own) {
    std::array sums{static_cast<double>(own.samples), own.total_loss, own.hits};
    Butterfly::all_reduce(worker_.world, sums);
    return {static_cast<Index>(sums[0]), sums[1], sums[2]};
  }

 private:
  Range load_inputs(const Selection& batch, ReadInput read, Mode mode) {
    const Range own = pipeline_.prepare(batch.size(), mode);
    const Index width = input_shape().elements();
    worker_.backend.write(pipeline_.input(), [&](std::span<T> host) {
      for (Index i = 0; i < own.size(); ++i) {
        read(batch[own.begin + i], host.subspan(i * width, width));
      }
    });
    return own;
  }

  void read_checked(ReadTarget read, Index sample, std::span<Target> target) const {
    read(sample, target);
    try {
      if (objective_.check) objective_.check(target);
    } catch (const Error& error) {
      throw Error(text("sample ", sample, ": ", error.what()));
    }
  }

  template <class Array>
  static auto at_least(Array& array, Index size) {
    if (array.size() < size) array = Array(size);
    return array.span().first(size);
  }

  Worker<B> worker_;
  Objective<B, Target> objective_;
  LayerList<B> layers_;  // Stages may refer to their layers.
  std::uint64_t seed_;
  Pipeline<B> pipeline_;
  HostArray<Target> one_target_;
  typename B::template Array<Target> targets_;
  typename B::template Array<T> per_sample_;
  Index steps_ = 0;
};

}  // namespace dlpar::detail
