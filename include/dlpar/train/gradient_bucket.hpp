#pragma once

#include <memory>
#include <span>
#include <vector>

#include <dlpar/runtime/background.hpp>
#include <dlpar/train/gradient.hpp>

namespace dlpar::detail {

/// Gradients that lie together and are sent together, last layer first.
template <Backend B>
struct GradientBucket {
  /// A bucket is full at the first end of a layer with `enough` elements. It never reaches across
  /// `boundary`, the first layer of a turn. A gradient that is not sent has a bucket to itself.
  static std::vector<GradientBucket> pack(std::span<Gradient<B>> gradients, Index enough,
                                          Index boundary) {
    std::vector<GradientBucket> buckets;
    Index filled = 0;
    for (Gradient<B>& gradient : gradients) {
      Replication* const replication = gradient.shard.holding().replication;
      const auto fits = [&](const GradientBucket& open) {
        if (replication == nullptr || replication != open.replication) return false;
        if (gradient.layer() == open.last_layer()) return true;
        return filled < enough && (gradient.layer() < boundary) == (open.last_layer() < boundary);
      };
      if (buckets.empty() || !fits(buckets.back())) {
        buckets.push_back({replication, std::span(&gradient, 0),
                           replication != nullptr ? replication->replicas.size() : 0});
        filled = 0;
      }
      std::span<Gradient<B>>& own = buckets.back().gradients;
      own = {own.data(), own.size() + 1};
      filled += gradient.shard.size();
      if (replication != nullptr) replication->replicas.push_back(gradient.shard.replica());
    }
    return buckets;
  }

  Index first_layer() const { return gradients.front().layer(); }
  Index last_layer() const { return gradients.back().layer(); }

  Index size() const {
    Index elements = 0;
    for (const Gradient<B>& gradient : gradients) elements += gradient.stored_size();
    return elements;
  }

  /// For the exchange.
  Bucket untyped() const {
    return {std::span(replication->replicas).subspan(first_replica, gradients.size()),
            Buffer::of(memory)};
  }

  /// When the arena has placed `memory`: gives each gradient its part.
  void distribute_memory() {
    constexpr Index cache_line = 16;
    Index offset = 0;
    // Padded layouts go first, which keeps them aligned without any gaps to send.
    for (const bool padded : {true, false}) {
      for (std::size_t i = 0; i < gradients.size(); ++i) {
        Gradient<B>& gradient = gradients[i];
        if ((gradient.stored_size() % cache_line == 0) != padded) continue;
        gradient.sum = memory.empty() ? memory : memory.subspan(offset, gradient.stored_size());
        offset += gradient.stored_size();
        if (replication == nullptr) continue;
        Replica& replica = replication->replicas[first_replica + i];
        replica.gradient = Buffer::of(gradient.sum);
        replica.served_gradient = Buffer::of(gradient.shard.served_part(gradient.sum));
      }
    }
  }

  Replication* replication = nullptr;
  std::span<Gradient<B>> gradients;
  std::size_t first_replica = 0;
  Values<B> memory = {};
  Term term = {};                            ///< That was last completed.
  std::unique_ptr<Errand> errand = nullptr;  ///< If the second thread sends it.
};

}  // namespace dlpar::detail
