// Writes the program for a batch.
//
//   for each micro-batch:    forward to the hand-over
//     for each pass:           forward to the loss, and backward to the hand-over
//                            backward to the start
//
// Without a hand-over there is one pass, through all nodes. The hand-over is an all-gather of what
// each member of the tensor group brings to a pass, and its adjoint a reduce-scatter. With overlap,
// those of the next pass and of the last one travel while this one is computed.
//
// A pipeline has no hand-over, and its forward passes run some micro-batches ahead.
#pragma once

#include <algorithm>
#include <optional>

#include <dlpar/plan/schedule_nodes.hpp>

namespace dlpar::detail {

/// What a program is written for.
struct Task {
  Purpose purpose = Purpose::train;
  Index batch = 0;
  Index micro_batches = 1;
  Index recomputed = 0;  ///< Of the graph's `chosen_blocks`.
  Index tokens = 0;      ///< If positive, it predicts from just the first so many of one sample.

  bool operator==(const Task&) const = default;
};

class StepScheduler {
  using Node = ShardedGraph::Node;

 public:
  /// It borrows both.
  StepScheduler(const ShardedGraph& graph, Program& program)
      : graph_(graph),
        program_(program),
        out_(program),
        updates_(graph, out_),
        nodes_(graph, program, out_, updates_) {}

  StepScheduler(const StepScheduler&) = delete;
  StepScheduler& operator=(const StepScheduler&) = delete;
  ~StepScheduler() = default;

  void write(const Task& task, NeedsOf needs_of) {
    const Strategy& strategy = graph_.strategy;
    const Mesh& mesh = strategy.mesh;
    const Index batch = task.batch;
    for (const ShardedGraph::Value& value : graph_.values) {
      if (batch > Shape::max_elements / std::max<Index>(value.shard.sample.elements(), 1))
        throw Error(text("a batch of ", batch, " has too many elements of ", value.shard.sample));
    }
    program_.purpose = task.purpose;
    program_.batch = batch;
    program_.tokens = task.tokens;
    program_.mesh = mesh;
    program_.scheme =
        trains() && graph_.hand_over ? strategy.arrangement.scheme : Scheme::all_at_once;
    program_.scalar_bytes = strategy.circumstances.scalar_bytes;
    out_.clear();
    updates_.restart();
    nodes_.restart(needs_of, task.recomputed);

    out_.begin_section();
    if (trains()) out_.emit({Operation::begin_update, static_cast<Index>(Cadence::each_step)});
    if (trains() && strategy.sync.in_lockstep && mesh.size() > 1) out_.emit({Operation::meet});
    if (trains() && scores() && graph_.scored_tokens > 0) out_.emit({Operation::count_tokens});
    if (scores()) results_ = out_.allocate(Role::results, 0, 2 * batch * graph_.scored_rows());
    const Partition parts{batch, std::min(task.micro_batches, batch)};
    if (mesh.works()) mesh.segments > 1 ? add_pipeline(parts) : add_micro_batches(parts);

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
  bool scores() const {
    return program_.purpose != Purpose::predict && program_.mesh.makes_outputs();
  }
  Lane travel_lane() const { return graph_.strategy.overlaps ? Lane::background : Lane::main; }

  /// The first and the last differ from the others, and those have at most two sizes.
  void add_micro_batches(const Partition& parts) {
    for (Index i = 0, end = 0; i < parts.parts; i = end) {
      const Index larger = parts.count % parts.parts;
      const Term term{i == 0, i + 1 == parts.parts};
      end = term.first || term.last ? i + 1 : i < larger ? larger : parts.parts - 1;
      out_.begin_section(parts[i], end - i);
      add_micro_batch(nodes_.begin(0, program_.micro_batch(program_.sections.back())), term);
    }
  }

  void add_micro_batch(Flight& flight, Term term) {
    const Range before_passes{0, graph_.hand_over.value_or(0)};
    load(flight);
    if (!before_passes.empty()) nodes_.list_places();
    const Operand places = flight.places;
    nodes_.forward(before_passes);
    add_passes(flight, term);
    flight.places = places;
    if (trains()) nodes_.backward(before_passes, term);
    // Nothing may be under way when a section starts again.
    if (!term.last) out_.wait_for(out_.last_in_background());
  }

  /// Under 1F1B, an activation and a gradient cross a cut at the same time and in one instruction.
  /// If each waited for the other, neither would go.
  void add_pipeline(const Partition& parts) {
    const Mesh& mesh = program_.mesh;
    const Index count = parts.parts;
    const Index ahead = trains() ? graph_.strategy.in_flight(mesh.segment, count + 1) : count + 1;
    const Index flights = trains() ? std::min(ahead, count) : 1;
    const auto if_any = [&](Index i) {
      return i >= 0 && i < count ? std::optional(i) : std::nullopt;
    };
    const auto with_earlier = [&](std::optional<Index> done, std::optional<Index> next) {
      if (mesh.segment > 0) out_.emit({Operation::send_receive, mesh.segment - 1});
      if (done) send_gradients(nodes_.select(*done % flights));
      if (next) receive_values(nodes_.begin(*next % flights, {parts[*next], mesh}));
    };
    const auto with_later = [&](std::optional<Index> done, std::optional<Index> next) {
      if (mesh.makes_outputs() || (!done && !next)) return;
      out_.emit({Operation::send_receive, mesh.segment + 1});
      if (done) send_values(nodes_.select(*done % flights));
      if (next) receive_gradients(nodes_.select(*next % flights));
    };
    for (Index forth = 0, back = 1 - ahead; (trains() ? back : forth) < count; ++forth, ++back) {
      if (forth < count) {
        out_.begin_section(parts[forth]);
        if (forth < ahead) with_earlier(std::nullopt, forth);
        Flight& flight = nodes_.select(forth % flights);
        load(flight);
        forward_to_end(flight, {forth == 0, forth + 1 == count});
      }
      with_later(if_any(forth), if_any(back));
      if (back < 0) continue;
      out_.begin_section(parts[back]);
      nodes_.select(back % flights);
      nodes_.backward(whole_nodes(), {back == 0, back + 1 == count});
      with_earlier(back, if_any(forth + 1));
    }
  }

  // These four give operands to a `send_receive`.

  void send_values(const Flight& flight) {
    for (const Index v : graph_.leaving) out_.reads(Role::input, flight.values[v].whole);
  }

  void receive_values(Flight& flight) {
    for (const Index v : graph_.arriving) {
      flight.values[v] = {nodes_.allocate_like(Role::output, v)};
      out_.writes(Role::output, flight.values[v].whole);
    }
  }

  void send_gradients(const Flight& flight) {
    for (const Index v : graph_.arriving) {
      if (graph_.values[v].needs_gradient) out_.reads(Role::input, flight.gradients[v]);
    }
  }

  void receive_gradients(Flight& flight) {
    for (const Index v : graph_.leaving) {
      if (!graph_.values[v].needs_gradient) continue;
      flight.gradients[v] = nodes_.allocate_like(Role::input_gradient, v);
      out_.writes(Role::output, flight.gradients[v]);
    }
  }

  void load(Flight& flight) {
    if (program_.mesh.reads_inputs()) {
      flight.values[0] = {nodes_.allocate_like(Role::output, 0)};
      out_.emit({.operation = Operation::load_inputs, .workload = nodes_.workload_of(0)})
          .writes(Role::output, flight.values[0].whole);
    }
    if (scores()) out_.emit({Operation::load_targets});
    if (scores() && (graph_.hand_over || graph_.before_loss < graph_.output()))
      out_.emit({Operation::gather_targets});
  }

  void add_passes(Flight& flight, Term of_micro_batch) {
    const Index passes = flight.samples.passes();
    const bool fetches_ahead = travel_lane() == Lane::background;
    Arrival next{};
    Index returning = ProgramWriter::none;
    const bool gives_back =
        trains() && graph_.hand_over && graph_.runs_backward(graph_.nodes[*graph_.hand_over]);
    if (gives_back) {
      const Index input = graph_.nodes[*graph_.hand_over].inputs[0];
      flight.gradients[input] = nodes_.allocate_like(Role::input_gradient, input);
    }
    for (Index pass = 0; pass < passes; ++pass) {
      if (graph_.hand_over) {
        const Arrival now = pass > 0 && fetches_ahead ? next : fetch(flight, pass);
        out_.wait_for(now.instruction);
        flight.values[graph_.nodes[*graph_.hand_over].output] = {now.samples};
        if (fetches_ahead && pass + 1 < passes) next = fetch(flight, pass + 1);
        out_.pass = pass;
      }
      const Term term = of_micro_batch & Term{pass == 0, pass + 1 == passes};
      std::fill(flight.gradients.begin() + whole_nodes().begin, flight.gradients.end(), Operand{});
      forward_to_end(flight, term);
      if (!trains()) continue;
      nodes_.backward(whole_nodes(), term);
      if (gives_back) {
        out_.wait_for(returning);
        returning = give_back(flight);
      }
      updates_.finish(Cadence::each_pass);
    }
    out_.pass = MicroBatch::whole;
    out_.wait_for(returning);
  }

  /// Those of a pass that take all of its tokens at once.
  Range whole_nodes() const {
    const Index first = graph_.hand_over ? *graph_.hand_over + 1 : graph_.own_nodes.begin;
    if (!scores()) return {first, graph_.own_nodes.end};
    return {first, graph_.loss_input() - (graph_.streams_logits ? 1 : 0)};
  }

  void forward_to_end(const Flight& flight, Term term) {
    nodes_.list_places();
    nodes_.forward(whole_nodes());
    if (!program_.mesh.makes_outputs()) return;
    if (!scores()) {
      const Index output = graph_.output();
      out_.emit({.operation = Operation::read_outputs, .workload = nodes_.workload_of(output)})
          .reads(Role::input, flight.values[output].whole);
      return;
    }
    if (!graph_.streams_logits) nodes_.add_loss(graph_.loss_input(), results_);
    if (trains() && graph_.strategy.arrangement.variable_batch) {
      out_.emit({.operation = Operation::begin_update,
                 .subject = static_cast<Index>(Cadence::each_pass),
                 .workload = nodes_.workload_of(graph_.loss_input())});
    }
    if (graph_.streams_logits) nodes_.stream_logits(whole_nodes().end, results_, term);
  }

  Arrival fetch(const Flight& flight, Index pass) {
    const Node& node = graph_.nodes[*graph_.hand_over];
    out_.pass = pass;
    const Operand arriving = nodes_.allocate_like(Role::output, node.output);
    out_.emit({Operation::all_gather, *graph_.hand_over, false, travel_lane(), pass,
               nodes_.workload_of(node.output)})
        .reads(Role::input, flight.values[node.inputs[0]].whole)
        .writes(Role::output, arriving);
    return {arriving,
            travel_lane() == Lane::main ? ProgramWriter::none : out_.last_in_background()};
  }

  Index give_back(const Flight& flight) {
    const Node& node = graph_.nodes[*graph_.hand_over];
    out_.emit({Operation::reduce_scatter, *graph_.hand_over, true, travel_lane(), out_.pass,
               nodes_.workload_of(node.output)})
        .reads(Role::input, flight.gradients[node.output])
        .writes(Role::output, flight.gradients[node.inputs[0]]);
    return travel_lane() == Lane::main ? ProgramWriter::none : out_.last_in_background();
  }

  const ShardedGraph& graph_;
  Program& program_;
  ProgramWriter out_;
  UpdateScheduler updates_;
  NodeScheduler nodes_;
  Operand results_;  // the losses, and then the ranks
};

}  // namespace dlpar::detail
