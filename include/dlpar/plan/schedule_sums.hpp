// Sums the gradients of a reproducible run's chunks in their fixed tree. A worker adds what it can
// of its own chunks, and sends the subtrees that are left, in parts, to the ranks that serve those
// parts. They go on with the same tree. Each user of a tied weight has a tree of its own.
#pragma once

#include <utility>
#include <vector>

#include <dlpar/plan/schedule_updates.hpp>

namespace dlpar::detail {

class SumScheduler {
 public:
  /// It borrows all four.
  SumScheduler(const ShardedGraph& graph, const Program& program, ProgramWriter& out,
               UpdateScheduler& updates)
      : graph_(graph),
        program_(program),
        out_(out),
        updates_(updates),
        trees_(graph.parameters.size()) {}

  /// Gives the backward pass over `chunks` that was just emitted the operands for its parameters. A
  /// chunk may have several terms, each from a `turn` on some tokens.
  void direct(Range parameters, Range chunks, Term turn) {
    for_each_trained(parameters, [&](Index use, Tree& tree, Index size) {
      const bool has_pieces = graph_.parameters[use].comes_in_pieces() && chunks.size() == 1;
      if (has_pieces && turn.first && turn.last && !tree.own.empty() &&
          are_siblings(tree.own.back().chunks, chunks, all_chunks())) {
        out_.writes(Role::sum, tree.own.back().values, use);
        tree.own.back().chunks.end = chunks.end;
        tree.leaves = {};
      } else if (turn.first) {
        out_.writes(Role::gradient,
                    tree.leaves = out_.allocate(Role::gradient, use, chunks.size() * size), use);
      } else if (has_pieces) {
        out_.writes(Role::sum, tree.leaves, use);
      } else {
        out_.writes(Role::gradient, tree.term = out_.allocate(Role::scratch, use, size), use);
      }
    });
  }

  /// After that pass.
  void collect(Range parameters, Range chunks, Term turn) {
    for_each_trained(parameters, [&](Index /*use*/, Tree& tree, Index size) {
      if (is_present(tree.term))
        out_.combine(Operation::add, tree.leaves, std::exchange(tree.term, {}));
      if (!turn.last) return;
      if (!is_present(tree.leaves)) return merge(tree.own, Lane::main);
      for (Index i = 0; i < chunks.size(); ++i) {
        tree.own.push_back(
            {{chunks.begin + i, chunks.begin + i + 1}, part_of(tree.leaves, i * size, size)});
        merge(tree.own, Lane::main);
      }
    });
  }

  /// After all of this worker's chunks of a micro-batch.
  void push(Range parameters, const MicroBatch& samples) {
    const bool has_replicas = samples.mesh.along(Axis::segment).count > 1;
    const Lane lane = has_replicas && graph_.strategy.overlaps ? Lane::background : Lane::main;
    // So that the sums of only two nodes are ever alive.
    if (!parameters.empty()) out_.wait_for(std::exchange(last_sent_, ProgramWriter::none));
    for_each_trained(parameters, [&](Index use, Tree& tree, Index /*size*/) {
      if (has_replicas) exchange(use, tree, samples, lane);
      std::vector<Subtree>& sums = has_replicas ? tree.served : tree.own;
      if (samples.samples.end == program_.batch) {
        updates_.conclude(use, sums.empty() ? Operand{} : sums[0].values);
        sums.clear();
      }
      if (lane == Lane::background) last_sent_ = out_.last_in_background();
    });
  }

  /// Before each program.
  void restart() {
    last_sent_ = ProgramWriter::none;
    for (Tree& tree : trees_) tree.own.clear(), tree.served.clear();
  }

 private:
  struct Subtree {
    Range chunks;
    Operand values;
  };

  /// The sums that wait for their siblings, from left to right.
  struct Tree {
    std::vector<Subtree> own;
    std::vector<Subtree> served;  ///< Of all workers' chunks, but only the served elements.
    Operand leaves = {};          ///< That the last pass wrote, unless it added to a sibling.
    Operand term = {};
  };

  Index all_chunks() const { return ceil_div(program_.batch, program_.chunk); }

  void for_each_trained(Range parameters, FunctionRef<void(Index use, Tree&, Index size)> task) {
    for (Index use = parameters.end - 1; use >= parameters.begin; --use) {
      const ShardedGraph::Parameter& shard = graph_.parameters[graph_.parameters[use].owner];
      if (shard.is_trained) task(use, trees_[use], shard.size);
    }
  }

  void merge(std::vector<Subtree>& sums, Lane lane) {
    for (; sums.size() > 1; sums.pop_back()) {
      Subtree& left = sums[sums.size() - 2];
      if (!are_siblings(left.chunks, sums.back().chunks, all_chunks())) return;
      out_.combine(Operation::add, left.values, sums.back().values, lane);
      left.chunks.end = sums.back().chunks.end;
    }
  }

  void exchange(Index use, Tree& tree, const MicroBatch& samples, Lane lane) {
    const Mesh& mesh = samples.mesh;
    const Index served = graph_.parameters[graph_.parameters[use].owner].served.size();
    out_.emit({Operation::push_sums, use, false, lane});
    for (const Subtree& sum : tree.own) out_.reads(Role::input, sum.values);
    tree.own.clear();
    if (mesh.servers > 0 && mesh.works()) return;
    arrivals_.clear();
    for (int worker = 0; worker < mesh.workers; ++worker) {
      for (Range left = samples.chunks_of(samples.of_worker(worker)); !left.empty();
           left.begin = arrivals_.back().chunks.end) {
        arrivals_.push_back(
            {first_subtree(left, all_chunks()), out_.allocate(Role::sum, use, served)});
        out_.writes(Role::output, arrivals_.back().values, worker);
      }
    }
    for (const Subtree& arrival : arrivals_) {
      tree.served.push_back(arrival);
      merge(tree.served, lane);
    }
  }

  const ShardedGraph& graph_;
  const Program& program_;
  ProgramWriter& out_;
  UpdateScheduler& updates_;
  std::vector<Tree> trees_;  // for each parameter
  std::vector<Subtree> arrivals_;
  Index last_sent_ = ProgramWriter::none;
};

}  // namespace dlpar::detail
