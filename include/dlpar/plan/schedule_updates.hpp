// Takes gradients to new weights. A bucket is pushed as soon as the backward pass has completed it,
// with overlap on the background lane. It is applied and pulled at once too, unless the update
// depends on norms or is one launch on a device; then that waits for all buckets.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include <dlpar/plan/program_writer.hpp>
#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

/// An update may need several backward passes. Each gives one term of the gradient.
struct Term {
  bool first = true;
  bool last = true;

  /// Of a term that has terms of its own.
  Term operator&(Term part) const { return {first && part.first, last && part.last}; }
};

class UpdateScheduler {
  using Bucket = ShardedGraph::Bucket;

 public:
  UpdateScheduler(const ShardedGraph& graph, ProgramWriter& out)
      : graph_(graph),
        strategy_(graph.strategy),
        out_(out),
        sums_(graph.buckets.size()),
        sent_(graph.buckets.size(), ProgramWriter::none),
        terms_(graph.parameters.size()),
        totals_(graph.parameters.size()) {}

  /// Before each program.
  void restart() {
    last_sent_ = ProgramWriter::none;
    std::fill(sent_.begin(), sent_.end(), ProgramWriter::none);
  }

  /// Gives the backward pass that was just emitted the operands for its parameters. Most stages
  /// only overwrite, so the first term is written in place and later ones are added. A pass may
  /// have several terms, each from a `turn` on some tokens or from a user of a tied weight.
  void direct(Range parameters, Term given, Term turn) {
    for (Index use = parameters.end - 1; use >= parameters.begin; --use) {
      const Index p = graph_.parameters[use].owner;
      const ShardedGraph::Parameter& shard = graph_.parameters[p];
      if (!shard.is_trained) continue;
      const Bucket& bucket = graph_.buckets[shard.bucket];
      const Term term = (shards_gradients(bucket) ? Term{} : term_of(bucket, given)) & turn &
                        Term{use + 1 == shard.uses.end, use == shard.uses.begin};
      const bool streams = bucket.streams && term.last;
      if (term.first && p == bucket.parameters.front()) open(shard.bucket, !streams);
      if (streams) {
        out_.reads(Role::streamed, sum_of(p), use);
      } else if (term.first || graph_.parameters[use].comes_in_pieces()) {
        out_.writes(term.first ? Role::gradient : Role::sum, sum_of(p), use);
      } else if (graph_.parameters[use].is_table) {
        out_.uses(Role::gradient, sum_of(p), Access::add, use);
      } else {
        terms_[use] = out_.allocate(Role::scratch, p, shard.summed.size());
        out_.writes(Role::gradient, terms_[use], use);
      }
    }
  }

  /// After that pass.
  void collect(Range parameters, Term term, Term turn) {
    for (Index use = parameters.end - 1; use >= parameters.begin; --use) {
      if (!is_present(terms_[use])) continue;
      out_.combine(Operation::add, sum_of(graph_.parameters[use].owner),
                   std::exchange(terms_[use], {}));
    }
    for (Index use = parameters.end - 1; use >= parameters.begin && turn.last; --use) {
      const Index p = graph_.parameters[use].owner;
      const Index b = graph_.parameters[p].bucket;
      if (b >= 0 && p == graph_.buckets[b].parameters.back() &&
          use == graph_.parameters[p].uses.begin)
        complete(b, term_of(graph_.buckets[b], term));
    }
  }

  /// In place of those two, in a reproducible run: the served elements of one user's gradient.
  void conclude(Index use, const Operand& total) {
    const Index p = graph_.parameters[use].owner;
    const ShardedGraph::Parameter& shard = graph_.parameters[p];
    const Bucket& bucket = graph_.buckets[shard.bucket];
    if (use + 1 == shard.uses.end) {
      totals_[p] = total;
    } else if (is_present(total)) {
      out_.combine(Operation::add, totals_[p], total, lane_of(bucket));
    }
    if (use == shard.uses.begin && p == bucket.parameters.back()) close(shard.bucket, true);
  }

  /// In place of the backward pass, on a rank that only serves.
  void serve() {
    for (Index b = 0; b < std::ssize(graph_.buckets); ++b) {
      if (graph_.buckets[b].cadence != Cadence::each_step) continue;
      open(b, true);
      complete(b, {});
    }
  }

  /// After it, all weights of that cadence are new.
  void finish(Cadence cadence) {
    for (Index b = 0; b < std::ssize(graph_.buckets); ++b) {
      if (graph_.buckets[b].cadence != cadence || !has_copies(graph_.buckets[b])) continue;
      const Index p = graph_.buckets[b].parameters[0];
      out_.wait_for(sent_[b]);
      out_.emit({Operation::sum_copies, p}).writes(Role::gradient, totals_[p]);
    }
    if (strategy_.circumstances.needs_norms) measure_norms(cadence);
    Index last = ProgramWriter::none;
    for (Index b = 0; b < std::ssize(graph_.buckets) && strategy_.updates_together(); ++b) {
      if (graph_.buckets[b].cadence == cadence) last = std::max(last, sent_[b]);
    }
    out_.wait_for(last);
    for (Index b = 0; b < std::ssize(graph_.buckets); ++b) {
      if (graph_.buckets[b].cadence != cadence) continue;
      out_.wait_for(std::exchange(sent_[b], ProgramWriter::none));
      if (!applies_at_once(graph_.buckets[b])) apply(b, Lane::main);
    }
  }

  /// Workers that are not in lockstep send their gradients only now.
  void end_step() {
    if (!strategy_.sync.approximate) return;
    bool is_emitted = false;
    for (Index b = 0; b < std::ssize(graph_.buckets); ++b) {
      if (graph_.buckets[b].replicas != Axis::segment) continue;
      if (!std::exchange(is_emitted, true)) out_.emit({Operation::end_step});
      if (!strategy_.sync.in_lockstep) out_.reads(Role::gradient, sums_[b], b);
    }
  }

 private:
  static Term term_of(const Bucket& bucket, Term given) {
    return bucket.cadence == Cadence::each_pass ? Term{} : given;
  }

  /// Then every term is pushed by itself, and only the served elements are kept. A table that is
  /// looked up for another segment gets the rest of each term only at the end of the step.
  bool shards_gradients(const Bucket& bucket) const {
    if (!graph_.look_up.empty() && bucket.parameters[0] == 0) return false;
    return bucket.replicas && strategy_.arrangement.sharding >= Sharding::gradients;
  }

  /// In other segments. Such a weight has a bucket to itself.
  bool has_copies(const Bucket& bucket) const {
    return graph_.parameters[bucket.parameters[0]].segments.size() > 1;
  }

  /// Whether its gradient is not yet what the optimizer needs when the replicas have summed it.
  bool awaits_others(const Bucket& bucket) const {
    return strategy_.circumstances.needs_norms || has_copies(bucket);
  }

  bool pulls(const Bucket& bucket) const {
    return bucket.replicas && strategy_.sync_on(*bucket.replicas).pulls();
  }

  Lane lane_of(const Bucket& bucket) const {
    return strategy_.overlaps && bucket.replicas ? Lane::background : Lane::main;
  }

  /// The background lane updates only what it must hand out: the worker may have many threads.
  bool applies_at_once(const Bucket& bucket) const {
    if (awaits_others(bucket)) return false;
    return pulls(bucket) || (lane_of(bucket) == Lane::main && !strategy_.updates_together());
  }

  void open(Index b, bool is_stored) {
    sums_[b] = is_stored ? out_.allocate(Role::gradient, b, graph_.buckets[b].size) : Operand{};
  }

  Operand sum_of(Index p) const {
    const ShardedGraph::Parameter& shard = graph_.parameters[p];
    const Operand& sum = sums_[shard.bucket];
    return is_present(sum) ? part_of(sum, shard.offset, shard.summed.size()) : sum;
  }

  void complete(Index b, Term term) {
    const Bucket& bucket = graph_.buckets[b];
    const Lane lane = lane_of(bucket);
    if (!term.last && !shards_gradients(bucket)) return;
    // So that only two buckets are ever alive.
    if (lane == Lane::background && shards_gradients(bucket)) out_.wait_for(last_sent_);
    if (bucket.replicas && !strategy_.sync.approximate)
      out_.emit({Operation::push, b, false, lane}).writes(Role::gradient, sums_[b]);
    for (const Index p : bucket.parameters) total(p, term, lane);
    close(b, term.last);
  }

  void close(Index b, bool is_summed) {
    const Lane lane = lane_of(graph_.buckets[b]);
    if (is_summed && applies_at_once(graph_.buckets[b])) apply(b, lane);
    if (lane == Lane::background) last_sent_ = sent_[b] = out_.last_in_background();
  }

  /// Notes where the served elements are summed over all terms and replicas.
  void total(Index p, Term term, Lane lane) {
    const ShardedGraph::Parameter& shard = graph_.parameters[p];
    const Operand served =
        part_of(sum_of(p), shard.served.begin - shard.summed.begin, shard.served.size());
    const Bucket& bucket = graph_.buckets[shard.bucket];
    if (!shards_gradients(bucket) || (term.first && term.last && !awaits_others(bucket))) {
      totals_[p] = served;
      return;
    }
    if (term.first) totals_[p] = out_.allocate(Role::sum, p, shard.served.size());
    out_.combine(term.first ? Operation::copy : Operation::add, totals_[p], served, lane);
  }

  void apply(Index b, Lane lane) {
    const Bucket& bucket = graph_.buckets[b];
    if (bucket.streams || (bucket.replicas && !strategy_.sync.in_lockstep)) return;
    bool keeps_any_whole = false;
    for (const Index p : bucket.parameters) {
      keeps_any_whole = keeps_any_whole || !graph_.parameters[p].is_gathered;
      if (!graph_.parameters[p].served.empty())
        out_.emit({Operation::update, p, false, lane}).writes(Role::gradient, totals_[p]);
    }
    if (!pulls(bucket) || !keeps_any_whole) return;
    out_.emit({Operation::pull, b, false, lane});
    // Mixing receives a partner's weights where the gradients were.
    if (strategy_.sync.approximate) out_.writes(Role::gradient, sums_[b]);
  }

  /// Every rank lists every parameter, with an absent operand for those of other segments.
  void measure_norms(Cadence cadence) {
    bool is_emitted = false;
    for (Index p = std::ssize(graph_.parameters) - 1; p >= 0; --p) {
      if (!graph_.parameters[p].is_trained || graph_.cadence_of(p) != cadence) continue;
      if (!std::exchange(is_emitted, true)) {
        out_.wait_for(last_sent_);
        out_.emit({Operation::measure_norms, static_cast<Index>(cadence)});
      }
      out_.reads(Role::gradient, totals_[p], p);
    }
  }

  const ShardedGraph& graph_;
  const Strategy& strategy_;
  ProgramWriter& out_;
  std::vector<Operand> sums_;  // for each bucket, like the next
  std::vector<Index> sent_;
  std::vector<Operand> terms_;  // for each parameter, like the next
  std::vector<Operand> totals_;
  Index last_sent_ = ProgramWriter::none;
};

}  // namespace dlpar::detail
