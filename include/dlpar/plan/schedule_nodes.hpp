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
#include <dlpar/plan/portions.hpp>
#include <dlpar/plan/schedule_encodings.hpp>
#include <dlpar/plan/schedule_sums.hpp>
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
        sums_(graph, program, out, updates),
        weights_(graph, out),
        encodings_(graph, out),
        blocks_(graph.nodes.size()) {}

  /// Before each program. The first so many `chosen_blocks` are recomputed, and all marked ones.
  void restart(NeedsOf needs_of, Index chosen_blocks, const Batching& batching) {
    needs_of_ = needs_of;
    const Index most_chunks = batching.chunk > 0 ? ceil_div(batching[0].size(), batching.chunk) : 1;
    stages_in_flight_ = ceil_div(most_chunks, program_.mesh.workers);
    encodings_.restart();
    sums_.restart();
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
    if (std::ssize(flights_) <= number) flights_.resize(number + 1);
    return *(flight_ = &flights_[number]);
  }

  /// Likewise, with a new micro-batch.
  Flight& begin(Index number, const MicroBatch& samples) {
    Flight& flight = select(number);
    flight.samples = samples;
    const Strategy& strategy = graph_.strategy;
    flight.first_stage =
        number % strategy.in_flight(strategy.mesh.segment, number + 1) * stages_in_flight_;
    flight.values.assign(graph_.values.size(), {});
    flight.gradients.assign(graph_.values.size(), {});
    flight.saved.assign(graph_.nodes.size(), {});
    flight.needs.assign(graph_.nodes.size(), {.reads_input = false, .reads_output = false});
    flight.statistics.assign(graph_.parameters.size(), {});
    return flight;
  }

  Workload workload_of(Index value) const { return portions().workload_of(value); }

  Operand allocate_like(Role role, Index value, std::optional<Range> turn = std::nullopt) {
    return out_.allocate(role, value, portions().size_of(value, turn));
  }

  void list_places() {
    flight_->places = out_.allocate(Role::places, 0, workload_of(0).batch);
    out_.emit({Operation::list_places}).writes(Role::places, flight_->places);
  }

  void forward(Range nodes) {
    const Strategy& strategy = graph_.strategy;
    const bool is_look_up = nodes.end <= graph_.look_up.end;
    const bool turns_at_once =
        trains() && !is_look_up && strategy.in_flight(strategy.mesh.segment, 2) == 1;
    for (Index n = nodes.begin; n < nodes.end; ++n) {
      const bool is_recomputed = !blocks_[n].empty();
      const Range later{n + 1, is_look_up ? nodes.end : graph_.own_nodes.end};
      const bool is_last_to_gather = weights_.gathers_for(n, false) && !weights_.next_in(later);
      get_weights(n, later);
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
        push_sums(n);
      }
      weights_.release(n);
    }
  }

  void add_loss(Index value, const Operand& results) {
    if (trains() && graph_.values[value].needs_gradient)
      flight_->gradients[value] = allocate_like(Role::input_gradient, value);
    portions().for_each(value, [&](const Portion& portion) { add_loss(value, results, portion); });
  }

  /// Each turn goes through the last layer, the loss, and back.
  void stream_logits(Index n, const Operand& results, Term term) {
    const Node& head = graph_.nodes[n];
    const Index input = head.inputs[0];
    const Index width = graph_.input_of(head).features().size();
    const Operand all = flight_->values[input].whole;
    const bool runs_backward = trains() && graph_.runs_backward(head);
    const bool passes_gradient = trains() && graph_.values[input].needs_gradient;
    const Operand gradient =
        passes_gradient ? allocate_like(Role::input_gradient, input) : Operand{};
    weights_.require(n, false);
    portions().for_each_turn(head, [&](const Portion& portion) {
      const Range turn = portion.turn.value_or(Range{});
      const auto own = [&](const Operand& rows) {
        return part_of(rows, turn.begin * width, turn.size() * width);
      };
      flight_->values[input] = {own(all)};
      flight_->gradients[input] = {};
      forward_node(n, &portion);
      // Nothing else reads these logits.
      if (runs_backward) flight_->gradients[head.output] = flight_->values[head.output].whole;
      add_loss(head.output, results, portion);
      if (runs_backward) backward_node(n, term, &portion);
      if (passes_gradient) out_.combine(Operation::copy, own(gradient), flight_->gradients[input]);
    });
    if (runs_backward) push_sums(n);
    weights_.release(n);
    flight_->values[input] = {all};
    flight_->gradients[input] = gradient;
  }

  /// In place of a reproducible micro-batch, on a rank that only serves.
  void serve(const MicroBatch& samples) { sums_.push({0, std::ssize(graph_.parameters)}, samples); }

 private:
  bool trains() const { return program_.purpose == Purpose::train; }
  Portions portions() const { return {graph_, program_, flight_->samples, out_.pass}; }

  /// Of a buffer that is shaped like `value`.
  Operand part_for(const Portion& portion, const Operand& all, Index value) const {
    return portion.of(all, graph_.values[value].shard.sample.elements());
  }

  void add_loss(Index value, const Operand& results, const Portion& portion) {
    const Index rows = portion.workload.rows(graph_.scored_rows());
    out_.emit({.operation = Operation::loss, .subject = value, .workload = portion.workload})
        .reads(Role::input, part_for(portion, flight_->values[value].whole, value))
        .writes(Role::input_gradient, part_for(portion, flight_->gradients[value], value))
        .writes(Role::results, results)
        .writes(
            Role::targets,
            out_.allocate(Role::targets, 0, rows * graph_.loss.target_bytes / graph_.scored_rows()))
        .with_scratch(graph_.output(), graph_.loss.scratch * rows);
  }

  void push_sums(Index n) {
    if (program_.chunk > 0) sums_.push(graph_.nodes[n].parameters, flight_->samples);
  }

  /// For a forward pass. Asks too for the next ones that are gathered.
  void get_weights(Index n, Range later) {
    if (!weights_.gathers_for(n, false)) return;
    weights_.require(n, false);
    weights_.prefetch_next_in(later);
  }

  /// For what the backward pass does next with gathered weights, down to node `lowest`.
  void prefetch_below(Index above, Index lowest) {
    if (!weights_.gathers_for(above, true)) return;
    for (Index n = above - 1; n >= lowest; --n) {
      if (!weights_.gathers_for(n, true) || !graph_.runs_backward(graph_.nodes[n])) continue;
      if (blocks_[n].empty()) return weights_.prefetch(n, true);
      return weights_.prefetch_next_in({std::max(blocks_[n].begin, lowest), n + 1});
    }
  }

  /// The second forward pass is given these, so that it finds what the first did and moves nothing.
  void copy_statistics(Index n) {
    const Range parameters = graph_.nodes[n].parameters;
    for (Index p = parameters.begin; p < parameters.end; ++p) {
      if (graph_.parameters[p].is_statistic)
        flight_->statistics[p] = weights_.copy_of(graph_.parameters[p].owner);
    }
  }

  /// Its weights stay gathered for its backward pass.
  void recompute(Range block) {
    while (!block.empty() && !graph_.runs_backward(graph_.nodes[block.end - 1])) --block.end;
    for (Index n = block.begin; n < block.end; ++n) {
      get_weights(n, {n + 1, block.end});
      const Node& node = graph_.nodes[n];
      const bool communicates =
          node.kind == Node::Kind::redistribute || graph_.has_statistics(node);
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

  /// With all that each needs, and its part of what the node saves. Returns the needs of all.
  Needs for_each_portion(Index n, const Portion* turn,
                         FunctionRef<void(const Portion&, const Needs&, Range saved)> task) {
    const Node& node = graph_.nodes[n];
    Needs all{.reads_input = false, .reads_output = false};
    const auto visit = [&](const Portion& portion) {
      Needs needs = graph_.has_stage(node) ? needs_of_(n, for_stage(portion)) : all;
      const Index first = round_up(all.saved, 16);
      if (task) task(portion, needs, {first, first + needs.saved});
      needs.saved += first;
      needs.reads_input = needs.reads_input || all.reads_input;
      needs.reads_output = needs.reads_output || all.reads_output;
      all = needs;
    };
    turn != nullptr ? visit(*turn) : portions().for_each(node, visit);
    return all;
  }

  /// A stage cannot tell where its chunk lies.
  static Workload for_stage(const Portion& portion) {
    Workload workload = portion.workload;
    if (portion.samples) workload.first = 0;
    return workload;
  }

  /// The operands that a node has in both directions.
  void compute(Index n, bool is_backward, const Portion& portion, const Needs& needs, Range saved) {
    const Node& node = graph_.nodes[n];
    const Workload& workload = portion.workload;
    const auto if_read = [](bool reads) { return reads ? Access::read : Access::none; };
    const Index chunk = portion.samples ? portion.samples->begin / program_.chunk : 0;
    out_.emit({.operation = Operation::compute,
               .subject = n,
               .is_backward = is_backward,
               .workload = for_stage(portion),
               .stage = flight_->first_stage + chunk});
    for (Index k = 0; k < std::ssize(node.inputs); ++k) {
      out_.uses(Role::input,
                part_for(portion, flight_->values[node.inputs[k]].whole, node.inputs[k]),
                if_read(!is_backward || reads_input(needs, k)), k);
    }
    out_.uses(Role::output, part_for(portion, flight_->values[node.output].whole, node.output),
              is_backward ? if_read(needs.reads_output) : Access::write)
        .uses(
            Role::saved,
            saved.empty() ? Operand{} : part_of(flight_->saved[n].whole, saved.begin, saved.size()),
            is_backward ? Access::read : Access::write)
        .with_scratch(n, is_backward ? needs.backward_scratch : needs.forward_scratch)
        .reads(Role::places, part_of(flight_->places, workload.first - portions().samples_before(),
                                     workload.samples));
    weights_.add_operands(n);
  }

  void forward_node(Index n, const Portion* turn = nullptr) {
    const Node& node = graph_.nodes[n];
    const Operand output =
        allocate_like(Role::output, node.output, turn != nullptr ? turn->turn : std::nullopt);
    flight_->values[node.output] = {output};
    if (node.kind == Node::Kind::redistribute)
      return redistribute(n, false, flight_->values[node.inputs[0]].whole, output);
    const Needs& all = flight_->needs[n] = for_each_portion(n, turn, {});
    flight_->saved[n] = {all.saved > 0 ? out_.allocate(Role::saved, n, all.saved) : Operand{}};
    for_each_portion(n, turn, [&](const Portion& portion, const Needs& needs, Range saved) {
      compute(n, false, portion, needs, saved);
    });
  }

  /// Where branches part, the gradient from each but the first is a term. Its node adds it if it
  /// can.
  void backward_node(Index n, Term term, const Portion* turn = nullptr) {
    const Node& node = graph_.nodes[n];
    const Term of_turn = turn != nullptr ? Term{turn->is_first, turn->is_last} : Term{};
    std::vector<Operand>& gradients = flight_->gradients;
    std::array<Operand, max_layer_inputs> made{};
    const bool accumulates =
        flight_->needs[n].can_accumulate && is_present(gradients[node.inputs[0]]);
    if (accumulates) made[0] = gradients[node.inputs[0]];
    for (std::size_t k = accumulates ? 1 : 0; k < node.inputs.size(); ++k) {
      const Index input = node.inputs[k];
      if (!graph_.values[input].needs_gradient) continue;
      const bool is_first = !is_present(gradients[input]);
      made.at(k) = allocate_like(is_first ? Role::input_gradient : Role::scratch, input,
                                 turn != nullptr ? turn->turn : std::nullopt);
      if (is_first) gradients[input] = made.at(k);
    }
    if (node.kind == Node::Kind::redistribute) {
      redistribute(n, true, gradients[node.output], made[0]);
    } else {
      encodings_.before_backward(n, *flight_);
      for_each_portion(n, turn, [&](const Portion& portion, const Needs& needs, Range saved) {
        compute(n, true, portion, needs, saved);
        out_.reads(Role::output_gradient, part_for(portion, gradients[node.output], node.output));
        for (Index k = 0; k < std::ssize(node.inputs); ++k) {
          out_.uses(Role::input_gradient, part_for(portion, made.at(k), node.inputs[k]),
                    k == 0 && accumulates ? Access::add : Access::write, k);
        }
        if (program_.chunk == 0) return updates_.direct(node.parameters, term, of_turn);
        sums_.direct(node.parameters, portion.chunks, of_turn);
        sums_.collect(node.parameters, portion.chunks, of_turn);
      });
    }
    for (std::size_t k = 0; k < node.inputs.size(); ++k) {
      const Operand& sum = gradients[node.inputs[k]];
      const Operation add =
          graph_.values[node.inputs[k]].is_narrow ? Operation::add_narrow : Operation::add;
      if (made.at(k).buffer != sum.buffer) out_.combine(add, sum, made.at(k));
    }
    if (program_.chunk == 0) updates_.collect(node.parameters, term, of_turn);
  }

  const ShardedGraph& graph_;
  const Program& program_;
  ProgramWriter& out_;
  UpdateScheduler& updates_;
  SumScheduler sums_;
  WeightScheduler weights_;
  EncodingScheduler encodings_;
  NeedsOf needs_of_;
  std::vector<Range> blocks_;  // for each node, the one in which it is recomputed
  std::vector<Flight> flights_;
  Index stages_in_flight_ = 1;
  Flight* flight_ = nullptr;
};

}  // namespace dlpar::detail
