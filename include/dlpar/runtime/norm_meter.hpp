#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include <dlpar/core/finite.hpp>
#include <dlpar/train/gradient.hpp>

namespace dlpar::detail {

/// The norms of whole parameters and their gradients, as a rule in one reduction. Every element is
/// counted by exactly one rank, and all ranks get the same bits.
template <Backend B>
class NormMeter {
  using T = typename B::Scalar;

 public:
  /// Collective over `group`, which has every rank that holds a part of these gradients.
  void measure(B& backend, Group& group, std::span<const Gradient<B>> gradients, bool weights_too) {
    terms_.clear();
    for (const Gradient<B>& gradient : gradients) {
      const Range own = counted_here(gradient.shard);
      terms_.push_back(
          gradient.shard.served_weights().subspan(own.begin, weights_too ? own.size() : 0));
      terms_.push_back(gradient.total().subspan(own.begin, own.size()));
    }

    sum_squares(backend, group, 1);
    norms_.clear();
    for (const double square : squares_) norms_.push_back(std::sqrt(square));
    if (std::all_of(squares_.begin(), squares_.end(), is_finite<double>)) return;

    // Squares overflow long before norms do. After this factor the largest scalar's has room.
    const T factor = std::ldexp(T{1}, -std::numeric_limits<T>::max_exponent * 5 / 8);
    sum_squares(backend, group, factor);
    for (std::size_t i = 0; i < norms_.size(); ++i) {
      if (!is_finite(norms_[i])) norms_[i] = static_cast<double>(std::sqrt(squares_[i]) / factor);
    }
  }

  Norms of(std::size_t gradient) const { return {norms_[2 * gradient], norms_[2 * gradient + 1]}; }

  double of_all_gradients() const {
    double norm = 0;
    for (std::size_t i = 1; i < norms_.size(); i += 2) norm = std::hypot(norm, norms_[i]);
    return norm;
  }

  struct Squares {
    ConstValues<B> values;
    T factor;
    DLPAR_HOST_DEVICE T operator()(Index row, Index column) const {
      const Range part =
          piece(row * run + column * lanes, lanes, static_cast<Index>(values.size()));
      T sum = 0;
      for (Index i = part.begin; i < part.end; ++i) {
        const T value = factor * values[i];
        sum += value * value;
      }
      return sum;
    }
  };

 private:
  static constexpr Index lanes = 8;  // whose additions need not wait for the running sum
  static constexpr Index run = 128 * lanes;

  /// Collective: of each term times `factor`. The back end sums short runs, and those sums are
  /// added here.
  void sum_squares(B& backend, Group& group, T factor) {
    Index runs = 0;
    for (const ConstValues<B>& values : terms_) runs += runs_in(values);
    const Values<B> sums = partial_sums_.at_least(backend, runs);
    Index first = 0;
    for (const ConstValues<B>& values : terms_) {
      backend.reduce_rows(run / lanes, Squares{values, factor}, Sum{}, T{},
                          sums.subspan(first, runs_in(values)));
      first += runs_in(values);
    }
    squares_.clear();
    backend.read(sums, [&](std::span<const T> host) {
      for (const ConstValues<B>& values : terms_) {
        squares_.push_back(std::accumulate(host.begin(), host.begin() + runs_in(values), 0.0));
        host = host.subspan(runs_in(values));
      }
    });
    Butterfly::all_reduce(group, squares_);
  }

  static Index runs_in(ConstValues<B> values) { return ceil_div(std::ssize(values), run); }
  /// Of its served elements. Replicas that all have the whole gradient divide the work.
  static Range counted_here(const ParameterShard<B>& shard) {
    const Replication* const replication = shard.holding().replication;
    if (replication == nullptr || replication->exchange->traits().shards_state)
      return {0, shard.served().size()};
    const Group& replicas = replication->channel.main;
    return Partition{shard.size(), replicas.size()}[replicas.rank()];
  }

  std::vector<ConstValues<B>> terms_;  // the weights and the gradient of each parameter
  GrowingArray<B> partial_sums_;
  std::vector<double> squares_;
  std::vector<double> norms_;
};

}  // namespace dlpar::detail
