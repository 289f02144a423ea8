// The gradients that workers must combine are packed into buckets, last layer first. A bucket is
// sent as soon as the backward pass has filled it; with overlap that happens on a second thread.
#pragma once

#include <optional>
#include <vector>

#include <dlpar/comm/courier.hpp>
#include <dlpar/train/arena.hpp>
#include <dlpar/train/communication_options.hpp>
#include <dlpar/train/worker.hpp>

namespace dlpar::detail {

template <Backend B>
class GradientBuckets {
 public:
  GradientBuckets(Worker<B>& worker, const CommunicationOptions& options) : worker_(worker) {
    if (options.bucket_bytes < 0) throw Error("bucket_bytes must not be negative");
    pack(options.bucket_bytes / static_cast<Index>(sizeof(typename B::Scalar)));
    Group& world = worker.world;
    const bool wanted =
        options.overlap == Overlap::on || (options.overlap == Overlap::automatic &&
                                           world.processes() > 1 && Courier::is_possible(world));
    if (!wanted || parts_.empty() || !worker.exchange->traits().in_lockstep) return;
    Membership& all = world.membership();
    background_.emplace(all.part({0, world.size()}, Lane::background, all.next_id()));
    courier_.emplace(world, "overlap").reserve(parts_.size());
  }

  /// `time_of(layer)` is when the backward pass is at that layer, and `end` when it is over.
  void request_memory(Arena<B>& arena, Mode mode, FunctionRef<Index(Index)> time_of, Index end) {
    const bool needed = mode == Mode::training && !worker_.only_serves();
    const bool kept = courier_ || !worker_.exchange->traits().in_lockstep;
    for (Part& part : parts_) {
      arena.request(part.memory, needed ? part.size : 0, time_of(part.first_layer),
                    kept ? end : time_of(part.last_layer));
    }
  }

  /// When the arena has placed the requests: gives each shard its place in its bucket.
  void distribute_memory() {
    for (Part& part : parts_) {
      if (part.memory.empty()) continue;
      part.bucket.gradients = Buffer::of(part.memory);
      Index offset = 0;
      // Padded layouts go first, which keeps them aligned without any gaps to send.
      for (const bool padded : {true, false}) {
        for (Replica& replica : part.bucket.replicas) {
          if ((replica.size % cache_line == 0) != padded) continue;
          Values<B>& gradient = shards_[&replica - worker_.replicas.data()]->gradient();
          gradient = part.memory.subspan(offset, replica.size);
          replica.gradient = Buffer::of(gradient);
          offset += replica.size;
        }
      }
    }
  }

  /// The backward pass is done with `layer` and all after it.
  void send_down_to(Index layer) {
    for (; sent_ < parts_.size() && parts_[sent_].last_layer >= layer; ++sent_) {
      Part& part = parts_[sent_];
      if (!courier_) {
        worker_.exchange->send(own_step(), part.bucket);
        worker_.exchange->conclude(own_step(), part.bucket);
        continue;
      }
      part.ticket = courier_->post([this, &part] {
        worker_.exchange->send(
            {*background_, worker_.background_arithmetic, worker_.rule.lr_factor}, part.bucket);
      });
    }
  }

  /// Returns when the replicas have their new weights.
  void finish_step() {
    if (parts_.empty()) return;
    send_down_to(0);
    sent_ = 0;
    for (std::size_t i = 0; courier_ && i < parts_.size(); ++i) {
      courier_->wait(parts_[i].ticket);
      worker_.exchange->conclude(own_step(), parts_[i].bucket);
    }
    worker_.exchange->end_step(own_step(), worker_.replicas);
  }

 private:
  static constexpr Index cache_line = 16;

  struct Part {
    Index first_layer;
    Index last_layer = 0;
    Index size = 0;
    Bucket bucket = {};
    Values<B> memory = {};
    Index ticket = 0;
  };

  Step own_step() const { return {worker_.world, worker_.arithmetic, worker_.rule.lr_factor}; }

  void pack(Index enough) {
    for (auto shard = worker_.shards.rbegin(); shard != worker_.shards.rend(); ++shard) {
      if (!shard->replicated()) continue;
      shards_.push_back(&*shard);
      worker_.replicas.push_back(shard->replica());
    }
    for (std::size_t i = 0; i < shards_.size(); ++i) {
      const Index layer = shards_[i]->layer();
      if (i == 0 || (parts_.back().size >= enough && parts_.back().last_layer != layer)) {
        parts_.push_back({layer});
      }
      Part& part = parts_.back();
      const std::size_t count = part.bucket.replicas.size() + 1;
      part.bucket.replicas = std::span(worker_.replicas).subspan(i + 1 - count, count);
      part.last_layer = layer;
      part.size += worker_.replicas[i].size;
    }
  }

  Worker<B>& worker_;
  std::vector<ParameterShard<B>*> shards_;  // one for each replica
  std::vector<Part> parts_;
  std::size_t sent_ = 0;
  std::optional<Group> background_;
  std::optional<Courier> courier_;
};

}  // namespace dlpar::detail
