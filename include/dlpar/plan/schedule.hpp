// Writes the program for a batch.
//
//   for each micro-batch:    forward to the hand-over
//     for each pass:           forward to the loss, and backward to the hand-over
//                            backward to the start
//
// Without a hand-over there is one pass, through all nodes. The hand-over is an all-gather of what
// each member of the tensor group brings to a pass, and its adjoint a reduce-scatter. With overlap,
// those of the next pass and of the last one travel while this one is computed.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include <dlpar/nn/losses/loss.hpp>
#include <dlpar/plan/move.hpp>
#include <dlpar/plan/schedule_updates.hpp>

namespace dlpar::detail {

/// What a node that computes layers needs for a workload.
using NeedsOf = FunctionRef<Needs(Index node, const Workload&)>;

class StepScheduler {
  using Node = ShardedGraph::Node;

 public:
  /// It borrows both.
  StepScheduler(const ShardedGraph& graph, Program& program)
      : graph_(graph),
        program_(program),
        out_(program),
        updates_(graph, out_),
        values_(graph.values.size()),
        gradients_(graph.values.size()),
        saved_(graph.nodes.size()),
        needs_(graph.nodes.size()) {}

  StepScheduler(const StepScheduler&) = delete;
  StepScheduler& operator=(const StepScheduler&) = delete;
  ~StepScheduler() = default;

  /// With `tokens`, it predicts from just the first so many of one sample.
  void write(Purpose purpose, Index batch, Index micro_batches, NeedsOf needs_of,
             Index tokens = 0) {
    const Strategy& strategy = graph_.strategy;
    const Mesh& mesh = strategy.mesh;
    for (const ShardedGraph::Value& value : graph_.values) {
      if (batch > Shape::max_elements / std::max<Index>(value.shard.sample.elements(), 1))
        throw Error(text("a batch of ", batch, " has too many elements of ", value.shard.sample));
    }
    needs_of_ = needs_of;
    program_.purpose = purpose;
    program_.batch = batch;
    program_.tokens = tokens;
    turn_ = tokens > 0 ? std::optional(Range{0, tokens}) : std::nullopt;
    program_.mesh = mesh;
    program_.scheme =
        trains() && graph_.hand_over ? strategy.arrangement.scheme : Scheme::all_at_once;
    program_.scalar_bytes = strategy.circumstances.scalar_bytes;
    out_.clear();
    updates_.restart();

    out_.begin_section();
    if (trains()) out_.emit({Operation::begin_update, static_cast<Index>(Cadence::each_step)});
    if (trains() && strategy.sync.in_lockstep && mesh.size() > 1) out_.emit({Operation::meet});
    if (trains() && scores() && graph_.scored_tokens > 0) out_.emit({Operation::count_tokens});
    if (scores()) results_ = out_.allocate(Role::results, 0, 2 * batch * scored_rows());
    if (mesh.works()) add_micro_batches({batch, std::min(micro_batches, batch)});

    out_.begin_section();
    if (trains()) {
      if (!mesh.works()) updates_.serve();
      updates_.finish(Cadence::each_step);
      updates_.end_step();
    }
    if (scores()) out_.emit({Operation::read_metrics}).reads(Role::results, results_);
  }

 private:
  struct Arrival {
    Operand samples;
    Index instruction;
  };

  bool trains() const { return program_.purpose == Purpose::train; }
  bool scores() const { return program_.purpose != Purpose::predict && program_.mesh.works(); }
  Index scored_rows() const { return std::max<Index>(graph_.scored_tokens, 1); }
  Lane travel_lane() const { return graph_.strategy.overlaps ? Lane::background : Lane::main; }

  /// The first and the last differ from the others, and those have at most two sizes.
  void add_micro_batches(const Partition& parts) {
    for (Index i = 0, end = 0; i < parts.parts; i = end) {
      const Index larger = parts.count % parts.parts;
      const Term term{i == 0, i + 1 == parts.parts};
      end = term.first || term.last ? i + 1 : i < larger ? larger : parts.parts - 1;
      out_.begin_section(parts[i], end - i);
      samples_ = program_.micro_batch(program_.sections.back());
      add_micro_batch(term);
    }
  }

  void add_micro_batch(Term term) {
    const Index first_in_passes = graph_.hand_over.value_or(0);
    std::fill(gradients_.begin(), gradients_.end(), Operand{});
    values_[0] = allocate_like(Role::output, 0);
    out_.emit({.operation = Operation::load_inputs, .workload = workload_of(0)})
        .writes(Role::output, values_[0]);
    if (scores()) out_.emit({Operation::load_targets});
    if (scores() && (graph_.hand_over || graph_.before_loss < graph_.output()))
      out_.emit({Operation::gather_targets});

    const Operand places = first_in_passes > 0 ? list_places() : Operand{};
    for (Index n = 0; n < first_in_passes; ++n) forward(n, places);
    add_passes(term);
    for (Index n = first_in_passes - 1; n >= 0 && trains(); --n) backward(n, places, term);
    // Nothing may be under way when a section starts again.
    if (!term.last) out_.wait_for(out_.last_in_background());
  }

  void add_passes(Term of_micro_batch) {
    const Index passes = samples_.passes();
    const bool fetches_ahead = travel_lane() == Lane::background;
    Arrival next{};
    Index returning = ProgramWriter::none;
    const bool gives_back =
        trains() && graph_.hand_over && graph_.runs_backward(graph_.nodes[*graph_.hand_over]);
    if (gives_back) {
      const Index input = graph_.nodes[*graph_.hand_over].inputs[0];
      gradients_[input] = allocate_like(Role::input_gradient, input);
    }
    for (Index pass = 0; pass < passes; ++pass) {
      if (graph_.hand_over) {
        const Arrival now = pass > 0 && fetches_ahead ? next : fetch(pass);
        out_.wait_for(now.instruction);
        values_[graph_.nodes[*graph_.hand_over].output] = now.samples;
        if (fetches_ahead && pass + 1 < passes) next = fetch(pass + 1);
        out_.pass = pass;
      }
      add_pass({of_micro_batch.first && pass == 0, of_micro_batch.last && pass + 1 == passes});
      if (!trains()) continue;
      if (gives_back) {
        out_.wait_for(returning);
        returning = give_back();
      }
      updates_.finish(Cadence::each_pass);
    }
    out_.pass = MicroBatch::whole;
    out_.wait_for(returning);
  }

  void add_pass(Term term) {
    const Index first = graph_.hand_over ? *graph_.hand_over + 1 : 0;
    const Index end = scores() ? graph_.loss_input() : graph_.output();
    std::fill(gradients_.begin() + first, gradients_.end(), Operand{});
    const Operand places = list_places();
    const Index end_of_whole = scores() && graph_.streams_logits ? end - 1 : end;
    for (Index n = first; n < end_of_whole; ++n) forward(n, places);
    if (!scores()) {
      out_.emit({.operation = Operation::read_outputs, .workload = workload_of(end)})
          .reads(Role::input, values_[end]);
      return;
    }
    if (end_of_whole == end) add_loss(end);
    if (trains() && graph_.strategy.arrangement.variable_batch) {
      out_.emit({.operation = Operation::begin_update,
                 .subject = static_cast<Index>(Cadence::each_pass),
                 .workload = workload_of(end)});
    }
    if (end_of_whole < end) stream_logits(end_of_whole, places, term);
    for (Index n = end_of_whole - 1; n >= first && trains(); --n) backward(n, places, term);
  }

  /// The logits of all tokens may outweigh the rest of a network's activations. So a few tokens at
  /// a time go through the last layer, the loss, and back; but enough to be worth reading the
  /// weights.
  void stream_logits(Index n, const Operand& places, Term term) {
    const Node& head = graph_.nodes[n];
    const Index input = head.inputs[0];
    const Region whole = graph_.input_of(head).region(workload_of(input).batch);
    constexpr Index most_turns = 1024;  // Each has instructions of its own.
    const Index enough = graph_.strategy.circumstances.on_device ? 8192 : 256;
    const Index most = std::max(enough, enough * 8192 / features_of(graph_.output_of(head).sample));
    const Partition turns{whole.rows.size(),
                          std::clamp<Index>(ceil_div(whole.rows.size(), most), 1, most_turns)};
    const Operand all = values_[input];
    const bool passes_gradient = trains() && graph_.values[input].needs_gradient;
    const Operand gradient =
        passes_gradient ? allocate_like(Role::input_gradient, input) : Operand{};
    for (Index i = 0; i < turns.parts; ++i) {
      turn_ = turns[i];
      const auto own = [&](const Operand& rows) {
        return part_of(rows, turns[i].begin * whole.columns.size(),
                       turns[i].size() * whole.columns.size());
      };
      values_[input] = own(all);
      gradients_[input] = {};
      forward(n, places);
      add_loss(head.output);
      if (trains()) backward(n, places, term, {i == 0, i + 1 == turns.parts});
      if (passes_gradient) out_.combine(Operation::copy, own(gradient), gradients_[input]);
    }
    turn_.reset();
    values_[input] = all;
    gradients_[input] = gradient;
  }

  /// That other tensor groups bring to the pass before this one's.
  Index samples_before() const {
    return samples_.count_before(out_.pass, program_.mesh.tensor_group().begin);
  }

  /// Of the node that makes `value`, in the pass that is being written.
  Workload workload_of(Index value) const {
    const Mesh& mesh = program_.mesh;
    const Index batch =
        samples_.count_before(out_.pass, mesh.tensor_group().end) - samples_before();
    const Shard& shard = graph_.values[value].shard;
    const Index each = shard.pixels();
    Range rows = shard.rows(batch);
    if (turn_ && is_sequence(shard.sample))
      rows = {rows.begin + turn_->begin, rows.begin + turn_->end};
    const Index first = rows.begin / each;
    Workload workload{trains() ? Mode::training : Mode::inference, batch, 0,
                      samples_.count_before(out_.pass, mesh.workers), samples_before() + first};
    if (rows.empty()) return workload;
    workload.samples = ceil_div(rows.end, each) - first;
    workload.rows_before = rows.begin % each;
    workload.rows_after = round_up(rows.end, each) - rows.end;
    workload.continues = program_.tokens > 0;
    return workload;
  }

  Operand allocate_like(Role role, Index value) {
    const Shard& shard = graph_.values[value].shard;
    const Region region = shard.region(workload_of(value).batch);
    const Index of_token = is_sequence(shard.sample) ? region.columns.size() : 1;
    return out_.allocate(role, value, turn_ ? turn_->size() * of_token : region.size());
  }

  Operand list_places() {
    const Operand places = out_.allocate(Role::places, 0, workload_of(0).batch);
    out_.emit({Operation::list_places}).writes(Role::places, places);
    return places;
  }

  Arrival fetch(Index pass) {
    const Node& node = graph_.nodes[*graph_.hand_over];
    out_.pass = pass;
    const Operand arriving = allocate_like(Role::output, node.output);
    out_.emit({Operation::all_gather, *graph_.hand_over, false, travel_lane(), pass,
               workload_of(node.output)})
        .reads(Role::input, values_[node.inputs[0]])
        .writes(Role::output, arriving);
    return {arriving,
            travel_lane() == Lane::main ? ProgramWriter::none : out_.last_in_background()};
  }

  Index give_back() {
    const Node& node = graph_.nodes[*graph_.hand_over];
    const Index input = node.inputs[0];
    out_.emit({Operation::reduce_scatter, *graph_.hand_over, true, travel_lane(), out_.pass,
               workload_of(node.output)})
        .reads(Role::input, gradients_[node.output])
        .writes(Role::output, gradients_[input]);
    return travel_lane() == Lane::main ? ProgramWriter::none : out_.last_in_background();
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
  void compute(Index n, bool is_backward, const Operand& places) {
    const Node& node = graph_.nodes[n];
    const Workload workload = workload_of(node.output);
    const auto if_read = [](bool reads) { return reads ? Access::read : Access::none; };
    const Access to_results = is_backward ? Access::read : Access::write;
    out_.emit({.operation = Operation::compute,
               .subject = n,
               .is_backward = is_backward,
               .workload = workload});
    for (Index k = 0; k < std::ssize(node.inputs); ++k)
      out_.uses(
          Role::input, values_[node.inputs[k]],
          if_read(!is_backward || (k == 0 ? needs_[n].reads_input : needs_[n].reads_other_inputs)),
          k);
    out_.uses(Role::output, values_[node.output],
              is_backward ? if_read(needs_[n].reads_output) : Access::write)
        .uses(Role::saved, saved_[n], to_results)
        .with_scratch(n, is_backward ? needs_[n].backward_scratch : needs_[n].forward_scratch);
    out_.reads(Role::places, part_of(places, workload.first - samples_before(), workload.samples));
  }

  void forward(Index n, const Operand& places) {
    const Node& node = graph_.nodes[n];
    values_[node.output] = allocate_like(Role::output, node.output);
    if (node.kind == Node::Kind::redistribute)
      return redistribute(n, false, values_[node.inputs[0]], values_[node.output]);
    needs_[n] = graph_.has_stage(node) ? needs_of_(n, workload_of(node.output))
                                       : Needs{.reads_input = false, .reads_output = false};
    saved_[n] = needs_[n].saved > 0 ? out_.allocate(Role::saved, n, needs_[n].saved) : Operand{};
    compute(n, false, places);
  }

  /// Where branches part, the gradient from each but the first is a term. Its node adds it if it
  /// can.
  void backward(Index n, const Operand& places, Term term, Term turn = {}) {
    const Node& node = graph_.nodes[n];
    if (!graph_.runs_backward(node)) return;
    std::array<Operand, max_layer_inputs> made{};
    const bool accumulates = node.kind == Node::Kind::layers && needs_[n].can_accumulate &&
                             is_present(gradients_[node.inputs[0]]);
    if (accumulates) made[0] = gradients_[node.inputs[0]];
    for (std::size_t k = accumulates ? 1 : 0; k < node.inputs.size(); ++k) {
      const Index input = node.inputs[k];
      if (!graph_.values[input].needs_gradient) continue;
      const bool is_first = !is_present(gradients_[input]);
      made.at(k) = allocate_like(is_first ? Role::input_gradient : Role::scratch, input);
      if (is_first) gradients_[input] = made.at(k);
    }
    if (node.kind == Node::Kind::redistribute) {
      redistribute(n, true, gradients_[node.output], made[0]);
    } else {
      compute(n, true, places);
      out_.reads(Role::output_gradient, gradients_[node.output]);
      for (Index k = 0; k < std::ssize(node.inputs); ++k)
        out_.uses(Role::input_gradient, made.at(k),
                  k == 0 && accumulates ? Access::add : Access::write, k);
      updates_.direct(node.parameters, term, turn);
    }
    for (std::size_t k = 0; k < node.inputs.size(); ++k) {
      const Operand& sum = gradients_[node.inputs[k]];
      if (made.at(k).buffer != sum.buffer) out_.combine(Operation::add, sum, made.at(k));
    }
    updates_.collect(node.parameters, term, turn);
  }

  void add_loss(Index value) {
    const Workload workload = workload_of(value);
    const Index rows = workload.rows(scored_rows());
    // Nothing else reads logits that are streamed.
    if (trains() && graph_.values[value].needs_gradient)
      gradients_[value] = turn_ ? values_[value] : allocate_like(Role::input_gradient, value);
    out_.emit({.operation = Operation::loss, .subject = value, .workload = workload})
        .reads(Role::input, values_[value])
        .writes(Role::input_gradient, gradients_[value])
        .writes(Role::results, results_)
        .writes(Role::targets,
                out_.allocate(Role::targets, 0, rows * graph_.target_bytes / scored_rows()))
        .with_scratch(graph_.output(), loss_scratch_per_sample * rows);
  }

  const ShardedGraph& graph_;
  Program& program_;
  ProgramWriter out_;
  UpdateScheduler updates_;
  NeedsOf needs_of_;
  MicroBatch samples_;
  std::optional<Range> turn_;  // if what is written is for only these of a worker's tokens
  Operand results_;            // the losses, and then the ranks
  // The present buffers of each value, and of each node.
  std::vector<Operand> values_;
  std::vector<Operand> gradients_;
  std::vector<Operand> saved_;
  std::vector<Needs> needs_;
};

}  // namespace dlpar::detail
