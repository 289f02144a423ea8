// One batch from samples to metrics: feeds the pipeline, applies the loss, and sums over workers.
#pragma once

#include <array>
#include <bit>
#include <span>

#include <dlpar/data/loader.hpp>
#include <dlpar/data/read_ahead.hpp>
#include <dlpar/graph/integer_inputs.hpp>
#include <dlpar/tensor/tensor.hpp>
#include <dlpar/train/epoch_batches.hpp>
#include <dlpar/train/lowering.hpp>
#include <dlpar/train/objective.hpp>
#include <dlpar/train/pipeline.hpp>
#include <dlpar/train/progress.hpp>
#include <dlpar/train/run_state.hpp>

namespace dlpar::detail {

/// What each use of random numbers forks from the seed.
enum class RandomUse : std::uint8_t { initialisation, layers, shuffling, augmentation };

/// What workers in lockstep tell each other beside the metrics of a step, and what comes of it.
struct Votes {
  bool stop = false;
  bool save = false;
  double lr_factor = 1;
  bool factors_agree = true;
};

template <Backend B, class Target>
class Engine {
  using T = typename B::Scalar;

 public:
  using ReadInput = detail::ReadInput<T>;
  using ReadTarget = FunctionRef<void(Index, std::span<Target>)>;

  /// See `Lowering` for the `lender`.
  Engine(Group& group, const AnyPlan& plan, Arrangement arrangement, LayerList<B> layers,
         Objective<B, Target> objective, UpdateRule<B> rule, const TrainerOptions<B>& options,
         const Worker<B>* lender = nullptr)
      : worker_(group, plan, std::move(arrangement), std::move(rule), layers.info(), options),
        objective_(std::move(objective)),
        layers_(std::move(layers)),
        integers_(integers_taken<T>(layers_.info())),
        loader_(worker_, input_shape().elements()),
        pipeline_(worker_, Lowering<B>::lower(worker_, layers_, objective_.takes_split_outputs,
                                              random(RandomUse::initialisation), lender)) {}

  Worker<B>& worker() { return worker_; }
  const Shape& input_shape() const { return layers_.input_shape(); }
  const Shape& output_shape() const { return layers_.output_shape(); }
  const Shape& target_shape() const { return objective_.target_shape; }
  bool has_accuracy() const { return objective_.has_accuracy; }
  Index steps() const { return steps_; }
  std::optional<double> gradient_norm() const { return pipeline_.gradient_norm(); }
  Random random(RandomUse use) const {
    return Random(worker_.options.seed).fork(static_cast<Index>(use));
  }

  RunState state() const { return {worker_.options.seed, steps_, pipeline_.updates_in_turns()}; }

  void resume(const RunState& state) {
    worker_.options.seed = state.seed;
    steps_ = state.steps;
    pipeline_.resume(state.steps, state.updates_in_turns);
  }

  /// For a series of batches of `source`.
  ReadAhead<T> read_ahead(const Source<T>& source) const {
    return {source, input_shape().elements(), loader_.readers(),
            [this](Index batch, FunctionRef<void(Range)> visit) {
              pipeline_.for_each_own_run(batch, visit);
            }};
  }

  Index scalars_held() const {
    Index held = pipeline_.arena_size();
    for (const ParameterShard<B>& shard : worker_.shards) held += shard.scalars_held();
    return held;
  }

  /// Throws if nothing could be learnt from batches of this size.
  void check_batch(std::string_view operation, Index batch) const {
    detail::check_batch(operation, layers_.info(), batch, worker_.options.gradients.micro_batches);
  }

  Index batches_in_epoch(Index samples, Index batch) const {
    return detail::batches_in_epoch(samples, batch, layers_.info(),
                                    worker_.options.gradients.micro_batches);
  }

  bool checks_targets() const { return static_cast<bool>(objective_.check); }

  /// Collective: throws on every worker if the buffers for such a batch would not fit.
  void require_room(const char* operation, Purpose purpose, Index batch) {
    pipeline_.require_room(operation, purpose, batch);
  }

  /// Throws, naming the sample, if the loss refuses any of these targets.
  void check_targets(Range samples, ReadTarget read) {
    for (Index sample = samples.begin; sample < samples.end; ++sample) {
      read_checked(read, sample, room_for_targets(target_shape().elements()));
    }
  }

  /// Trains or evaluates. Returns the sums over the samples that this worker counts.
  Metrics score(Purpose purpose, const Selection& batch, ReadInput inputs, ReadTarget targets,
                double lr_factor = 1) {
    // A gradient that is applied by itself stands for the whole batch.
    const int stands_for = worker_.peers.traits().approximate ? worker_.peers.grid.workers : 1;
    const T scale = static_cast<T>(stands_for) / static_cast<T>(batch.size());
    results_ = result_memory_.at_least(worker_.backend(), 2 * batch.size());
    counted_ = 0;
    const Range traced = worker_.options.traced_steps;
    worker_.peers.trace.set_recording(purpose == Purpose::train && steps_ >= traced.begin &&
                                      steps_ < traced.end);
    const auto load = [&](const Round& round, Values<B> own) {
      load_inputs(batch, inputs, round, own);
      load_targets(batch, targets, round);
    };
    pipeline_.run({purpose, batch.size(), layer_random(), load,
                   [&](const Outputs<B>& outputs) { apply_loss(outputs, scale); }, lr_factor});
    worker_.peers.trace.set_recording(false);
    if (purpose == Purpose::train) ++steps_;
    return read_metrics();
  }

  /// Calls `task(samples, their inputs)` for each batch, in order.
  void for_each_batch(const Source<T>& source, Index batch,
                      FunctionRef<void(const Selection&, ReadInput)> task) {
    worker_.settle();
    batch = std::min(batch, source.size);
    ReadAhead<T> ahead = read_ahead(source);
    Group& world = worker_.peers.world;
    world.abort_on_failure([&] {
      for (Index first = 0; first < source.size; first += batch) {
        const Selection now{piece(first, batch, source.size)};
        task(now, ahead.advance(now, {piece(now.range.end, batch, source.size)}));
        // Or the servers, which have nothing to do, would wait for all batches in one deadline.
        if (worker_.peers.traits().servers > 0) world.barrier();
      }
    });
  }

  /// Gives every worker all outputs.
  Tensor<T> predict(const Source<T>& source, Index batch) {
    require_room("predict", Purpose::predict, std::min(batch, source.size));
    const Index width = output_shape().elements();
    Tensor<T> outputs(output_shape().batched(source.size));
    for_each_batch(source, batch, [&](const Selection& now, ReadInput inputs) {
      predict(now, inputs, std::span(outputs).subspan(now.range.begin * width, now.size() * width));
    });
    return outputs;
  }

  Metrics sum_over_workers(const Metrics& own) {
    Votes none;
    return sum_over_workers(own, none);
  }

  /// A vote counts on every worker if it is cast on any.
  Metrics sum_over_workers(const Metrics& own, Votes& votes) {
    Group& world = worker_.peers.world;
    const auto factor = std::bit_cast<std::uint32_t>(static_cast<float>(votes.lr_factor));
    const auto mark = static_cast<double>(Random(factor).bits(0) >> 32);
    std::array sums{
        static_cast<double>(own.samples), own.total_loss,         own.hits, own.top_k_hits,
        votes.stop ? 1.0 : 0.0,           votes.save ? 1.0 : 0.0, mark};
    Butterfly::all_reduce(world, sums);
    votes = {sums[4] > 0, sums[5] > 0, votes.lr_factor, sums[6] == mark * world.size()};
    return {static_cast<Index>(sums[0]), sums[1], sums[2], sums[3], has_accuracy()};
  }

 private:
  void predict(const Selection& batch, ReadInput inputs, std::span<T> results) {
    const Index width = output_shape().elements();
    Peers& peers = worker_.peers;
    const auto gather = [&](const Outputs<B>& outputs) {
      const Round& round = worker_.round;
      worker_.backend().read(outputs.values, [&](std::span<const T> host) {
        std::copy(host.begin(), host.end(), results.begin() + round.own().begin * width);
      });
      peers.communicator.gather(
          peers.team.main,
          results.subspan(round.samples.begin * width, round.samples.size() * width),
          {round.samples.size(), peers.grid.workers, width});
    };
    pipeline_.run(
        {Purpose::predict, batch.size(), layer_random(),
         [&](const Round& round, Values<B> own) { load_inputs(batch, inputs, round, own); },
         gather});
    if (peers.traits().servers > 0) Tree::broadcast(peers.world, results);
  }

  Random layer_random() const { return random(RandomUse::layers).fork(steps_); }

  void load_inputs(const Selection& batch, ReadInput read, const Round& round, Values<B> to) {
    const Range own = round.own();
    loader_.load(own.size(), to, [&](Index i, std::span<T> host) {
      const Index sample = batch[own.begin + i];
      read(sample, host, batch.augmentation);
      if (integers_ > 0) check_integers<T>(sample, host, integers_);
    });
  }

  /// Each worker reads its own. They follow the activations wherever those go.
  void load_targets(const Selection& batch, ReadTarget read, const Round& round) {
    const Index count = round.of_partners().size();
    const std::span<Target> all = room_for_targets(count * target_shape().elements());
    const Range own = round.own();
    for (Index place = own.begin; place < own.end; ++place)
      read_checked(read, batch[place], target_at(place));
    if (!pipeline_.loss_sees_partners()) return;
    const Buffer bytes{reinterpret_cast<std::byte*>(all.data()),
                       static_cast<Index>(all.size_bytes())};
    const Partition blocks{count, round.grid.group_size,
                           target_shape().elements() * static_cast<Index>(sizeof(Target))};
    worker_.peers.communicator.execute(worker_.peers.partners.main, AllGather{bytes, blocks});
  }

  std::span<Target> room_for_targets(Index size) {
    if (round_targets_.size() < size) round_targets_ = HostArray<Target>(size);
    return round_targets_.span().first(size);
  }

  std::span<Target> target_at(Index place) const {
    const Index width = target_shape().elements();
    return round_targets_.span().subspan((place - worker_.round.of_partners().begin) * width,
                                         width);
  }

  void read_checked(ReadTarget read, Index sample, std::span<Target> target) const {
    read(sample, target);
    try {
      if (objective_.check) objective_.check(target);
    } catch (const Error& error) {
      throw Error(text("sample ", sample, ": ", error.what()));
    }
  }

  void apply_loss(const Outputs<B>& outputs, T scale) {
    const Index count = std::ssize(outputs.places);
    const auto targets =
        turn_targets_.at_least(worker_.backend(), count * target_shape().elements());
    worker_.backend().feed(targets, [&](std::span<Target> host) {
      auto next = host.begin();
      for (const Index place : outputs.places)
        next = std::copy_n(target_at(place).begin(), target_at(place).size(), next);
    });
    const auto combine = [&](Values<B> values, Combine how) {
      if (!outputs.split) return;
      static constexpr MaxOrNan larger;
      // A few numbers for each sample, which must stay exact whatever the plan's policy does.
      Automatic::execute(
          worker_.peers.partners.main,
          AllReduce{Buffer::of(values),
                    how == Combine::sum ? Reduction::sum<T>() : Reduction::of<T>(larger)});
    };
    objective_.evaluate(worker_.backend(),
                        {.samples = count,
                         .width = output_shape().elements(),
                         .outputs = outputs.elements,
                         .output = outputs.values,
                         .targets = targets,
                         .losses = results_.subspan(counted_, count),
                         .ranks = results_.subspan(results_.size() / 2 + counted_, count),
                         .scratch = scratch_.at_least(
                             worker_.backend(), LossPass<B, Target>::scratch_per_sample * count),
                         .gradient = outputs.gradient,
                         .scale = scale,
                         .combine = combine});
    if (!outputs.split || worker_.peers.grid.member() == 0) counted_ += count;
    // Now, so that the host can go on to the next batch while a device runs the backward pass.
    worker_.backend().request(results_);
  }

  Metrics read_metrics() {
    Metrics metrics{.samples = counted_, .has_accuracy = has_accuracy()};
    if (counted_ == 0) return metrics;
    worker_.backend().collect([&](std::span<const T> results) {
      for (const T loss : results.first(counted_)) metrics.total_loss += loss;
      for (const T rank : results.subspan(results.size() / 2, counted_)) {
        metrics.hits += rank < 1 ? 1 : 0;
        metrics.top_k_hits += rank < static_cast<T>(worker_.options.top_k) ? 1 : 0;
      }
    });
    return metrics;
  }

  Worker<B> worker_;
  Objective<B, Target> objective_;
  LayerList<B> layers_;  // Stages may refer to their layers.
  Index integers_;
  Loader<B> loader_;
  Pipeline<B> pipeline_;
  HostArray<Target> round_targets_;
  GrowingArray<B, Target> turn_targets_;
  GrowingArray<B> scratch_;
  GrowingArray<B> result_memory_;
  Values<B> results_;  // the losses, and then the ranks
  Index counted_ = 0;
  Index steps_ = 0;
};

}  // namespace dlpar::detail
