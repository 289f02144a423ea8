#pragma once

#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include <dlpar/train/gradient.hpp>

namespace dlpar::detail {

/// The norms of whole parameters and their gradients, in one reduction. Every element is counted
/// by exactly one rank, and all ranks get the same bits.
template <Backend B>
class NormMeter {
  using T = typename B::Scalar;

 public:
  /// Collective over `group`, which has every rank that holds a part of these gradients.
  void measure(B& backend, Group& group, std::span<const Gradient<B>> gradients, bool weights_too) {
    squares_.clear();
    for (const Gradient<B>& gradient : gradients) {
      const Range own = counted_here(gradient.shard);
      const auto squares_of = [&](ConstValues<B> served) {
        return sum_of_squares(backend, served.subspan(own.begin, own.size()));
      };
      squares_.push_back(weights_too ? squares_of(gradient.shard.served_weights()) : 0);
      squares_.push_back(squares_of(gradient.total()));
    }
    Butterfly::all_reduce(group, squares_);
  }

  Norms of(std::size_t gradient) const {
    return {std::sqrt(squares_[2 * gradient]), std::sqrt(squares_[2 * gradient + 1])};
  }

  double of_all_gradients() const {
    double sum = 0;
    for (std::size_t i = 1; i < squares_.size(); i += 2) sum += squares_[i];
    return std::sqrt(sum);
  }

 private:
  /// Of its served elements. Replicas that all have the whole gradient divide the work.
  static Range counted_here(const ParameterShard<B>& shard) {
    const Replication* const replication = shard.holding().replication;
    if (replication == nullptr || replication->exchange->traits().shards_state)
      return {0, shard.served().size()};
    const Group& replicas = replication->channel.main;
    return Partition{shard.size(), replicas.size()}[replicas.rank()];
  }

  /// Short runs are summed as scalars, and those sums as doubles.
  double sum_of_squares(B& backend, ConstValues<B> values) {
    constexpr Index lanes = 8;  // whose additions need not wait for the running sum
    constexpr Index run = 128 * lanes;
    const Index count = std::ssize(values);
    const Index runs = ceil_div(count, run);
    if (partial_sums_.size() < runs) partial_sums_ = Array(runs);
    const Values<B> sums = partial_sums_.span().first(runs);
    const auto term = [=](Index row, Index column) {
      const Range part = piece(row * run + column * lanes, lanes, count);
      T sum = 0;
      for (Index i = part.begin; i < part.end; ++i) sum += values[i] * values[i];
      return sum;
    };
    backend.reduce_rows(run / lanes, term, std::plus<T>{}, T{}, sums);
    double total = 0;
    backend.read(sums, [&](std::span<const T> host) {
      total = std::accumulate(host.begin(), host.end(), 0.0);
    });
    return total;
  }

  using Array = typename B::template Array<T>;
  Array partial_sums_;
  std::vector<double> squares_;
};

}  // namespace dlpar::detail
