// Writes the instructions that take one micro-batch through a run of nodes, forward or backward. A
// block that is recomputed runs forward once more, into new buffers, just before it runs backward;
// so nothing that its first pass left is used again, and the memory plan sees that for itself.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include <dlpar/nn/losses/loss.hpp>
#include <dlpar/plan/move.hpp>
#include <dlpar/plan/schedule_encodings.hpp>
#include <dlpar/plan/schedule_updates.hpp>
#include <dlpar/plan/schedule_weights.hpp>

namespace dlpar::detail {

/// What a node that computes layers needs for a workload.
using NeedsOf = FunctionRef<Needs(Index node, const Workload&)>;

class NodeScheduler {
  using Node = ShardedGraph::Node;

 public:
  /// It borrows all four.
  NodeScheduler(const ShardedGraph& graph, const Program& program, ProgramWriter& out,
                UpdateScheduler& updates)
      : graph_(graph),
        program_(program),
        out_(out),
        updates_(updates),
        weights_(graph, out),
        encodings_(graph, out),
        blocks_(graph.nodes.size()) {}

  /// Before each program. The first so many `chosen_blocks` are recomputed, and all marked ones.
  void restart(NeedsOf needs_of, Index chosen_blocks) {
    needs_of_ = needs_of;
    weights_.restart();
    blocks_.assign(blocks_.size(), {});
    if (!trains()) return;
    const auto recompute = [&](Range block) {
      for (Index n = block.begin; n < block.end; ++n) blocks_[n] = block;
    };
    const Index end = chosen_blocks > 0 ? graph_.chosen_blocks[chosen_blocks - 1].end : 0;
    for (const Range block : graph_.marked_blocks)
      recompute({std::max(block.begin, end), block.end});
    for (Index i = 0; i < chosen_blocks; ++i) recompute(graph_.chosen_blocks[i]);
  }

  /// What is written next is for that flight.
  Flight& select(Index number) {
    while (std::ssize(flights_) <= number) flights_.push_back({.number = std::ssize(flights_)});
    return *(flight_ = &flights_[number]);
  }

  /// Likewise, with a new micro-batch.
  Flight& begin(Index number, const MicroBatch& samples) {
    Flight& flight = select(number);
    flight.samples = samples;
    flight.values.assign(graph_.values.size(), {});
    flight.gradients.assign(graph_.values.size(), {});
    flight.saved.assign(graph_.nodes.size(), {});
    flight.needs.assign(graph_.nodes.size(), {.reads_input = false, .reads_output = false});
    flight.statistics.assign(graph_.parameters.size(), {});
    encodings_.restart();
    return flight;
  }

  /// Of the node that makes `value`, in the pass that is being written. With a `turn`, it is for
  /// only those of the worker's tokens.
  Workload workload_of(Index value, std::optional<Range> turn = std::nullopt) const {
    const Mesh& mesh = program_.mesh;
    const MicroBatch& samples = flight_->samples;
    const Index batch = samples.count_before(out_.pass, mesh.tensor_group().end) - samples_before();
    const Shard& shard = graph_.values[value].shard;
    const Index each = shard.pixels();
    Range rows = shard.rows(batch);
    if (program_.tokens > 0) turn = {0, program_.tokens};
    if (turn && is_sequence(shard.sample))
      rows = {rows.begin + turn->begin, rows.begin + turn->end};
    const Index first = rows.begin / each;
    Workload workload{trains() ? Mode::training : Mode::inference, batch, 0,
                      samples.count_before(out_.pass, mesh.workers), samples_before() + first};
    if (rows.empty()) return workload;
    workload.samples = ceil_div(rows.end, each) - first;
    workload.rows_before = rows.begin % each;
    workload.rows_after = round_up(rows.end, each) - rows.end;
    workload.continues = program_.tokens > 0;
    return workload;
  }

  Operand allocate_like(Role role, Index value, std::optional<Range> turn = std::nullopt) {
    const Shard& shard = graph_.values[value].shard;
    const Region region = shard.region(workload_of(value).batch);
    const Index of_token = is_sequence(shard.sample) ? region.columns.size() : 1;
    if (program_.tokens > 0) turn = {0, program_.tokens};
    return out_.allocate(role, value, turn ? turn->size() * of_token : region.size());
  }

  void list_places() {
    flight_->places = out_.allocate(Role::places, 0, workload_of(0).batch);
    out_.emit({Operation::list_places}).writes(Role::places, flight_->places);
  }

  void forward(Range nodes) {
    const Strategy& strategy = graph_.strategy;
    const bool turns_at_once = trains() && strategy.in_flight(strategy.mesh.segment, 2) == 1;
    for (Index n = nodes.begin; n < nodes.end; ++n) {
      const bool is_recomputed = !blocks_[n].empty();
      const bool is_last_to_gather = !get_weights(n, graph_.own_nodes.end);
      if (is_recomputed) copy_statistics(n);
      forward_node(n);
      if (!is_last_to_gather || !turns_at_once) weights_.release(n);
      if (trains()) encodings_.after_forward(n, *flight_, is_recomputed);
    }
  }

  void backward(Range nodes, Term term) {
    for (Index n = nodes.end - 1; n >= nodes.begin; --n) {
      const Range block = overlap(blocks_[n], nodes);
      if (!block.empty() && n + 1 == block.end) recompute(block);
      if (graph_.runs_backward(graph_.nodes[n])) {
        weights_.require(n, true);
        prefetch_below(n, nodes.begin);
        backward_node(n, term);
      }
      weights_.release(n);
    }
  }

  void add_loss(Index value, const Operand& results, std::optional<Range> turn = std::nullopt) {
    const Workload workload = workload_of(value, turn);
    const Index rows = workload.rows(graph_.scored_rows());
    const Operand outputs = flight_->values[value].whole;
    Operand& gradient = flight_->gradients[value];
    // Nothing else reads logits that are streamed.
    if (trains() && graph_.values[value].needs_gradient)
      gradient = turn ? outputs : allocate_like(Role::input_gradient, value);
    out_.emit({.operation = Operation::loss, .subject = value, .workload = workload})
        .reads(Role::input, outputs)
        .writes(Role::input_gradient, gradient)
        .writes(Role::results, results)
        .writes(Role::targets,
                out_.allocate(Role::targets, 0, rows * graph_.target_bytes / graph_.scored_rows()))
        .with_scratch(graph_.output(), loss_scratch_per_sample * rows);
  }

  /// The logits of all tokens may outweigh the rest of a network's activations. So a few tokens at
  /// a time go through the last layer, the loss, and back; but enough to be worth reading the
  /// weights.
  void stream_logits(Index n, const Operand& results, Term term) {
    const Node& head = graph_.nodes[n];
    const Index input = head.inputs[0];
    const Region whole = graph_.input_of(head).region(workload_of(input).batch);
    constexpr Index most_turns = 1024;  // Each has instructions of its own.
    const Index enough = graph_.strategy.circumstances.on_device ? 8192 : 256;
    const Index most = std::max(enough, enough * 8192 / features_of(graph_.output_of(head).sample));
    const Partition turns{whole.rows.size(),
                          std::clamp<Index>(ceil_div(whole.rows.size(), most), 1, most_turns)};
    const Operand all = flight_->values[input].whole;
    const bool passes_gradient = trains() && graph_.values[input].needs_gradient;
    const Operand gradient =
        passes_gradient ? allocate_like(Role::input_gradient, input) : Operand{};
    weights_.require(n, false);
    for (Index i = 0; i < turns.parts; ++i) {
      const auto own = [&](const Operand& rows) {
        return part_of(rows, turns[i].begin * whole.columns.size(),
                       turns[i].size() * whole.columns.size());
      };
      flight_->values[input] = {own(all)};
      flight_->gradients[input] = {};
      forward_node(n, turns[i]);
      add_loss(head.output, results, turns[i]);
      if (trains() && graph_.runs_backward(head))
        backward_node(n, term, turns[i], {i == 0, i + 1 == turns.parts});
      if (passes_gradient) out_.combine(Operation::copy, own(gradient), flight_->gradients[input]);
    }
    weights_.release(n);
    flight_->values[input] = {all};
    flight_->gradients[input] = gradient;
  }

 private:
  bool trains() const { return program_.purpose == Purpose::train; }

  /// That other tensor groups bring to the pass before this one's.
  Index samples_before() const {
    return flight_->samples.count_before(out_.pass, program_.mesh.tensor_group().begin);
  }

  /// Asks too for those of the next node before `end` that gathers any, and says if there is one.
  bool get_weights(Index n, Index end) {
    if (!weights_.gathers_for(n, false)) return true;
    weights_.require(n, false);
    return prefetch_first_of({n + 1, end});
  }

  bool prefetch_first_of(Range nodes) {
    for (Index n = nodes.begin; n < nodes.end; ++n) {
      if (weights_.gathers_for(n, false)) return weights_.prefetch(n, false), true;
    }
    return false;
  }

  /// For what the backward pass does next with gathered weights, down to node `lowest`.
  void prefetch_below(Index above, Index lowest) {
    if (!weights_.gathers_for(above, true)) return;
    for (Index n = above - 1; n >= lowest; --n) {
      if (!weights_.gathers_for(n, true) || !graph_.runs_backward(graph_.nodes[n])) continue;
      if (blocks_[n].empty()) return weights_.prefetch(n, true);
      return void(prefetch_first_of({std::max(blocks_[n].begin, lowest), n + 1}));
    }
  }

  /// The second forward pass is given these, so that it finds what the first did and moves nothing.
  void copy_statistics(Index n) {
    const Range parameters = graph_.nodes[n].parameters;
    for (Index p = parameters.begin; p < parameters.end; ++p) {
      if (graph_.parameters[p].is_statistic) flight_->statistics[p] = weights_.copy_of(p);
    }
  }

  /// Its weights stay gathered for its backward pass.
  void recompute(Range block) {
    while (!block.empty() && !graph_.runs_backward(graph_.nodes[block.end - 1])) --block.end;
    for (Index n = block.begin; n < block.end; ++n) {
      get_weights(n, block.end);
      const Node& node = graph_.nodes[n];
      bool communicates = node.kind == Node::Kind::redistribute;
      for (Index p = node.parameters.begin; p < node.parameters.end; ++p)
        communicates = communicates || graph_.parameters[p].is_statistic;
      // The last one's output is still there, if it is needed.
      if (n + 1 == block.end && flight_->needs[n].saved == 0 && !communicates) return;
      forward_node(n);
      for (Index p = node.parameters.begin; p < node.parameters.end; ++p) {
        if (graph_.parameters[p].is_statistic)
          out_.writes(Role::weights, flight_->statistics[p], p);
      }
    }
  }

  void redistribute(Index n, bool is_backward, const Operand& from, const Operand& to) {
    const Move move(graph_, graph_.nodes[n], is_backward);
    const Workload workload = workload_of(graph_.nodes[n].output);
    out_.emit({.operation = move.operation(),
               .subject = n,
               .is_backward = is_backward,
               .workload = workload})
        .reads(Role::input, from)
        .writes(Role::output, to)
        .with_scratch(n, move.scratch(workload.batch));
  }

  /// The operands that a node has in both directions.
  void compute(Index n, bool is_backward, std::optional<Range> turn) {
    const Node& node = graph_.nodes[n];
    const Needs& needs = flight_->needs[n];
    const Workload workload = workload_of(node.output, turn);
    const auto if_read = [](bool reads) { return reads ? Access::read : Access::none; };
    out_.emit({.operation = Operation::compute,
               .subject = n,
               .is_backward = is_backward,
               .workload = workload,
               .flight = flight_->number});
    for (Index k = 0; k < std::ssize(node.inputs); ++k) {
      out_.uses(Role::input, flight_->values[node.inputs[k]].whole,
                if_read(!is_backward || reads_input(needs, k)), k);
    }
    out_.uses(Role::output, flight_->values[node.output].whole,
              is_backward ? if_read(needs.reads_output) : Access::write)
        .uses(Role::saved, flight_->saved[n].whole, is_backward ? Access::read : Access::write)
        .with_scratch(n, is_backward ? needs.backward_scratch : needs.forward_scratch)
        .reads(Role::places,
               part_of(flight_->places, workload.first - samples_before(), workload.samples));
    weights_.add_operands(n);
  }

  void forward_node(Index n, std::optional<Range> turn = std::nullopt) {
    const Node& node = graph_.nodes[n];
    const Operand output = allocate_like(Role::output, node.output, turn);
    flight_->values[node.output] = {output};
    if (node.kind == Node::Kind::redistribute)
      return redistribute(n, false, flight_->values[node.inputs[0]].whole, output);
    Needs& needs = flight_->needs[n];
    if (graph_.has_stage(node)) needs = needs_of_(n, workload_of(node.output, turn));
    flight_->saved[n] = {needs.saved > 0 ? out_.allocate(Role::saved, n, needs.saved) : Operand{}};
    compute(n, false, turn);
  }

  /// Where branches part, the gradient from each but the first is a term. Its node adds it if it
  /// can.
  void backward_node(Index n, Term term, std::optional<Range> turn = std::nullopt,
                     Term of_turn = {}) {
    const Node& node = graph_.nodes[n];
    std::vector<Operand>& gradients = flight_->gradients;
    std::array<Operand, max_layer_inputs> made{};
    const bool accumulates =
        flight_->needs[n].can_accumulate && is_present(gradients[node.inputs[0]]);
    if (accumulates) made[0] = gradients[node.inputs[0]];
    for (std::size_t k = accumulates ? 1 : 0; k < node.inputs.size(); ++k) {
      const Index input = node.inputs[k];
      if (!graph_.values[input].needs_gradient) continue;
      const bool is_first = !is_present(gradients[input]);
      made.at(k) = allocate_like(is_first ? Role::input_gradient : Role::scratch, input, turn);
      if (is_first) gradients[input] = made.at(k);
    }
    if (node.kind == Node::Kind::redistribute) {
      redistribute(n, true, gradients[node.output], made[0]);
    } else {
      encodings_.before_backward(n, *flight_);
      compute(n, true, turn);
      out_.reads(Role::output_gradient, gradients[node.output]);
      for (Index k = 0; k < std::ssize(node.inputs); ++k)
        out_.uses(Role::input_gradient, made.at(k),
                  k == 0 && accumulates ? Access::add : Access::write, k);
      updates_.direct(node.parameters, term, of_turn);
    }
    for (std::size_t k = 0; k < node.inputs.size(); ++k) {
      const Operand& sum = gradients[node.inputs[k]];
      if (made.at(k).buffer != sum.buffer) out_.combine(Operation::add, sum, made.at(k));
    }
    updates_.collect(node.parameters, term, of_turn);
  }

  const ShardedGraph& graph_;
  const Program& program_;
  ProgramWriter& out_;
  UpdateScheduler& updates_;
  WeightScheduler weights_;
  EncodingScheduler encodings_;
  NeedsOf needs_of_;
  std::vector<Range> blocks_;  // for each node, the one in which it is recomputed
  std::vector<Flight> flights_;
  Flight* flight_ = nullptr;
};

}  // namespace dlpar::detail
