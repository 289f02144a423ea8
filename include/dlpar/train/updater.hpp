// Takes gradients to new weights. A bucket is pushed as soon as the backward pass has completed it,
// with overlap on the second thread. It is applied and pulled at once too, unless the update
// depends on norms; then that waits for all buckets.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include <dlpar/runtime/norm_meter.hpp>
#include <dlpar/train/arena.hpp>
#include <dlpar/train/gradient_bucket.hpp>
#include <dlpar/train/worker.hpp>

namespace dlpar::detail {

/// When gradients are made, in the arena's time.
struct Timeline {
  FunctionRef<Index(Index layer)> backward_at;
  FunctionRef<bool(Index layer)> has_several_terms;
  Range whole_step;
};

template <Backend B>
class Updater {
  using Bucket = GradientBucket<B>;

 public:
  /// For the `wanted` shards, which lie on the ranks of `group`.
  Updater(Worker<B>& worker, Group& group, FunctionRef<bool(const Holding&)> wanted)
      : worker_(worker),
        group_(group),

        needs_norms_(worker.rule.needs_norms || worker.options.gradients.clip_norm) {
    if (needs_norms_ && worker.peers.traits().approximate) {
      throw Error(text("clipping and LARS need the gradient of the whole batch, which ",
                       worker.peers.communicator.name(), " never forms"));
    }
    for (auto shard = worker.shards.rbegin(); shard != worker.shards.rend(); ++shard) {
      if (!shard->info().trained || !wanted(shard->holding())) continue;
      const bool streams = shard->role() == ParameterRole::linear_weight &&
                           shard->holding().replication == nullptr && !needs_norms_;
      gradients_.emplace_back(*shard, worker.main, pace_, streams);
    }

    buckets_ = Bucket::pack(
        gradients_,
        worker.options.communication.bucket_bytes / static_cast<Index>(sizeof(typename B::Scalar)),
        worker.first_in_turns);
    for (Bucket& bucket : buckets_) {
      if (worker.peers.courier && bucket.replication != nullptr)
        bucket.errand = std::make_unique<Errand>(worker.peers);
    }
  }

  std::size_t buckets() const { return buckets_.size(); }
  /// Of the last update and before clipping, if it was measured.
  std::optional<double> gradient_norm() const { return norm_; }

  void request_memory(Arena<B>& arena, const Timeline& timeline) {
    for (Bucket& bucket : buckets_) {
      const bool several = timeline.has_several_terms(bucket.first_layer());
      const bool sharded = shards_gradients(bucket);
      const bool stored = several || !bucket.gradients[0].streams();
      arena.request(bucket.memory, stored ? bucket.size() : 0, life_of(bucket, timeline));
      for (Gradient<B>& gradient : bucket.gradients) {
        const Index now = timeline.backward_at(gradient.layer());
        const bool adds = several && !sharded && !gradient.comes_in_pieces();
        const bool keeps = sharded && (several || needs_norms_);
        arena.request(gradient.later_term, adds ? gradient.stored_size() : 0, {now, now + 1});
        arena.request(gradient.kept, keeps ? gradient.shard.served().size() : 0,
                      timeline.whole_step);
      }
    }
  }

  void distribute_memory() {
    for (Bucket& bucket : buckets_) bucket.distribute_memory();
  }

  Index updates() const { return pace_.step; }
  void resume(Index updates) { pace_.step = updates; }

  void begin(double lr_factor, double gradient_scale = 1, double decay_factor = 1) {
    pace_ = {pace_.step + 1, lr_factor, gradient_scale, decay_factor};
  }

  /// Around the backward pass of a layer.
  void open(Index layer, Term term) {
    for (Bucket& bucket : buckets_) {
      for (Gradient<B>& gradient : bucket.gradients) {
        if (gradient.layer() == layer) gradient.open(shards_gradients(bucket) ? Term{} : term);
      }
    }
  }

  void close(Index layer, Term term) {
    for (Gradient<B>& gradient : gradients_) {
      if (gradient.layer() == layer) gradient.close();
    }
    for (Bucket& bucket : buckets_) {
      if (bucket.last_layer() == layer) complete(bucket, term);
    }
  }

  /// In place of the backward pass, on a rank that only serves.
  void serve() {
    for (Bucket& bucket : buckets_) complete(bucket, {});
  }

  /// Before the arena's time goes back.
  void free_sharded_gradients() {
    if (latest_ != nullptr && worker_.arrangement.sharding == Sharding::gradients) latest_->wait();
  }

  /// Returns when all weights are new.
  void finish() {
    if (needs_norms_ && !buckets_.empty()) {
      if (latest_ != nullptr) latest_->wait();
      measure_and_clip();
    }
    for (Bucket& bucket : buckets_) {
      if (goes_by_courier(bucket)) bucket.errand->wait();
      if (!applies_at_once(bucket)) apply(bucket, Lane::main);
    }
  }

 private:
  static bool goes_by_courier(const Bucket& bucket) { return bucket.errand != nullptr; }

  /// Then every term is pushed by itself, and only the served elements are kept.
  bool shards_gradients(const Bucket& bucket) const {
    return bucket.replication != nullptr && worker_.arrangement.sharding == Sharding::gradients;
  }

  /// The courier updates only what it must hand out: the worker may have many threads for that.
  bool applies_at_once(const Bucket& bucket) const {
    return !needs_norms_ &&
           (!goes_by_courier(bucket) || bucket.replication->exchange->traits().pulls());
  }

  Range life_of(const Bucket& bucket, const Timeline& timeline) const {
    Range life{timeline.backward_at(bucket.first_layer()),
               timeline.backward_at(bucket.last_layer()) + 1};
    if (shards_gradients(bucket)) {
      if (!goes_by_courier(bucket)) return life;
      const Bucket* const end = buckets_.data() + buckets_.size();
      const Bucket* const next = std::find_if(&bucket + 1, end, goes_by_courier);
      return {life.begin,
              next == end ? timeline.whole_step.end : timeline.backward_at(next->last_layer()) + 1};
    }
    if (timeline.has_several_terms(bucket.first_layer())) return timeline.whole_step;
    if (needs_norms_ || goes_by_courier(bucket) || !worker_.peers.traits().in_lockstep)
      life.end = timeline.whole_step.end;
    return life;
  }

  void complete(Bucket& bucket, Term term) {
    if (!term.last && !shards_gradients(bucket)) return;
    bucket.term = term;
    if (!goes_by_courier(bucket)) return push(bucket, Lane::main);
    free_sharded_gradients();
    latest_ = bucket.errand.get();
    latest_->start([this, &bucket] { push(bucket, Lane::background); });
  }

  void exchange(const Bucket& bucket, Lane lane, std::string_view name,
                void (Exchange::*call)(const Step&, const detail::Bucket&)) {
    if (bucket.replication == nullptr) return;
    worker_.peers.trace.record(lane, Activity::communication, name, "", [&] {
      const Step step{bucket.replication->channel.on(lane), worker_.on(lane)};
      (bucket.replication->exchange.get()->*call)(step, bucket.untyped());
    });
  }

  void push(Bucket& bucket, Lane lane) {
    exchange(bucket, lane, "push gradients", &Exchange::push);
    for (Gradient<B>& gradient : bucket.gradients) {
      if (gradient.kept.empty()) continue;
      const Values<B> served = gradient.shard.served_part(gradient.sum);
      bucket.term.first ? worker_.on(lane).copy(gradient.kept, served)
                        : worker_.on(lane).add(gradient.kept, served);
    }
    if (bucket.term.last && applies_at_once(bucket)) apply(bucket, lane);
  }

  void apply(Bucket& bucket, Lane lane) {
    if (bucket.replication != nullptr && !bucket.replication->exchange->traits().in_lockstep)
      return;
    for (Gradient<B>& gradient : bucket.gradients) {
      if (gradient.streams()) continue;
      Norms norms = needs_norms_ ? meter_.of(&gradient - gradients_.data()) : Norms{};
      norms.gradient *= pace_.gradient_scale;
      worker_.peers.trace.record(
          lane, Activity::compute, gradient.shard.info().name, "update",
          [&] { gradient.shard.update(worker_.on(lane), 0, gradient.total(), pace_, norms); });
    }
    if (bucket.replication != nullptr && bucket.replication->exchange->traits().pulls())
      exchange(bucket, lane, "pull weights", &Exchange::pull);
  }

  void measure_and_clip() {
    meter_.measure(worker_.backend(), group_, gradients_, worker_.rule.needs_norms);
    norm_ = meter_.of_all_gradients() * pace_.gradient_scale;
    const std::optional<double> limit = worker_.options.gradients.clip_norm;
    constexpr double as_in_pytorch = 1e-6;
    if (limit) pace_.gradient_scale *= std::min(*limit / (*norm_ + as_in_pytorch), 1.0);
  }

  Worker<B>& worker_;
  Group& group_;

  bool needs_norms_;
  Pace pace_;
  std::vector<Gradient<B>> gradients_;
  std::vector<Bucket> buckets_;
  NormMeter<B> meter_;
  std::optional<double> norm_;
  Errand* latest_ = nullptr;
};

}  // namespace dlpar::detail
