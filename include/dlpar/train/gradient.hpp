#pragma once

#include <dlpar/train/parameter_shard.hpp>

namespace dlpar::detail {

/// An update may need several backward passes. Each gives one term of the gradient.
struct Term {
  bool first = true;
  bool last = true;
};

/// Collects the terms of one shard's gradient. Stages only ever overwrite, so the first term is
/// written in place and later ones are added here.
template <Backend B>
class Gradient final : public GradientSink<B> {
 public:
  /// One that `streams` is applied piece by piece, while the stage makes its last term.
  Gradient(ParameterShard<B>& of, BackendArithmetic<B>& arithmetic, const Pace& pace, bool streams)
      : shard(of), arithmetic_(arithmetic), pace_(pace), streams_(streams) {}

  Index layer() const { return shard.holding().layer; }
  Index stored_size() const { return shard.stored(shard.weights).size(); }
  bool streams() const { return streams_; }
  bool comes_in_pieces() const { return shard.role() == ParameterRole::linear_weight; }

  /// Before the stage's backward pass.
  void open(Term term) {
    adds_ = !term.first;
    applies_ = streams_ && term.last;
    const bool in_pieces = applies_ || (adds_ && comes_in_pieces());
    shard.view->sink = in_pieces ? this : nullptr;
    shard.view->gradient = in_pieces ? Values<B>{} : adds_ ? later_term : sum;
  }

  /// After it.
  void close() {
    if (adds_ && !comes_in_pieces()) arithmetic_.add(sum, later_term);
  }

  void apply(Index offset, Values<B> piece) override {
    if (!applies_) return arithmetic_.add(sum.subspan(offset, piece.size()), piece);
    if (adds_) arithmetic_.add(piece, sum.subspan(offset, piece.size()));
    shard.update(arithmetic_, offset, piece, pace_);
  }

  ConstValues<B> worth_prefetching() const override { return applies_ ? shard.first_state() : sum; }

  /// For the served elements, when it has been summed over all terms and replicas.
  Values<B> total() const { return kept.empty() ? shard.served_part(sum) : kept; }

  ParameterShard<B>& shard;
  // In the arena, and empty unless they are needed.
  Values<B> sum;
  Values<B> later_term;
  Values<B> kept;  ///< The served elements, if the rest is freed early.

 private:
  BackendArithmetic<B>& arithmetic_;
  const Pace& pace_;
  bool streams_;
  bool adds_ = false;
  bool applies_ = false;
};

}  // namespace dlpar::detail
