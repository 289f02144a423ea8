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
#include <span>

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
    const Batching parts = strategy.batching(batch, task.micro_batches);
    program_.chunk = parts.chunk;
    program_.mesh = mesh;
    program_.scheme =
        trains() && graph_.hand_over ? strategy.arrangement.scheme : Scheme::all_at_once;
    program_.scalar_bytes = strategy.circumstances.scalar_bytes;
    out_.clear();
    updates_.restart();
    nodes_.restart(needs_of, task.recomputed, parts);

    out_.begin_section();
    if (trains() && !graph_.is_dry_run)
      out_.emit({Operation::begin_update, static_cast<Index>(Cadence::each_step)});
    if (trains() && strategy.sync.in_lockstep && mesh.size() > 1) out_.emit({Operation::meet});
    if (trains() && scores() && graph_.loss.totals > 0) out_.emit({Operation::count_targets});
    if (scores()) results_ = out_.allocate(Role::results, 0, 2 * batch * graph_.scored_rows());
    if (mesh.works()) mesh.segments > 1 ? add_pipeline(parts) : add_micro_batches(parts);

    out_.begin_section();
    if (trains()) {
      if (!mesh.works()) serve(parts);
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

  MicroBatch micro_batch_of(Range samples) const { return program_.micro_batch({{}, samples}); }

  void serve(const Batching& parts) {
    if (parts.chunk == 0) return updates_.serve();
    for (Index i = 0; i < parts.count; ++i) nodes_.serve(micro_batch_of(parts[i]));
  }

  /// The first and the last differ from the others, and those have at most two sizes. In a tree of
  /// chunks, each has a place of its own.
  void add_micro_batches(const Batching& parts) {
    for (Index i = 0, end = 0; i < parts.count; i = end) {
      const Index larger = parts.batch % parts.count;
      const Term term{i == 0, i + 1 == parts.count};
      end = term.first || term.last || parts.chunk > 0 ? i + 1
            : i < larger                               ? larger
                                                       : parts.count - 1;
      out_.begin_section(parts[i], end - i);
      add_micro_batch(nodes_.begin(0, micro_batch_of(parts[i])), term);
    }
  }

  void add_micro_batch(Flight& flight, Term term) {
    const Range before_passes{0, graph_.hand_over.value_or(0)};
    load_inputs(flight);
    load_targets();
    if (!before_passes.empty()) nodes_.list_places();
    const Operand places = flight.places;
    nodes_.forward(before_passes);
    add_passes(flight, term);
    flight.places = places;
    if (trains()) nodes_.backward(before_passes, term);
    read_input_gradient(flight);
    // Nothing may be under way when a section starts again.
    if (!term.last) out_.wait_for(out_.last_in_background());
  }

  /// Under 1F1B, an activation and a gradient cross a cut at the same time and in one instruction.
  /// If each waited for the other, neither would go.
  void add_pipeline(const Batching& parts) {
    const Mesh& mesh = program_.mesh;
    const Index count = parts.count;
    const Index ahead = trains() ? graph_.strategy.in_flight(mesh.segment, count + 1) : count + 1;
    const auto is_any = [&](Index i) { return i >= 0 && i < count; };
    const auto with_earlier = [&](Index done, Index next) {
      if (mesh.segment == 0) return;
      out_.emit({Operation::send_receive, mesh.segment - 1});
      if (is_any(done))
        send_gradients(nodes_.select(done), graph_.arriving, graph_.own_nodes.begin);
      if (is_any(next)) receive_values(nodes_.select(next), graph_.arriving);
    };
    const auto with_later = [&](Index done, Index next) {
      if (mesh.makes_outputs() || (!is_any(done) && !is_any(next))) return;
      out_.emit({Operation::send_receive, mesh.segment + 1});
      if (is_any(done)) send_values(nodes_.select(done), graph_.leaving);
      if (is_any(next))
        receive_gradients(nodes_.select(next), graph_.leaving, graph_.own_nodes.end);
    };
    for (Index i = 0; i < count; ++i) nodes_.begin(i, micro_batch_of(parts[i]));
    for (Index i = 0; i < count && !graph_.look_up.empty(); ++i) look_up(nodes_.select(i));
    for (Index forth = 0, back = 1 - ahead; (trains() ? back : forth) < count; ++forth, ++back) {
      if (forth < count) {
        out_.begin_section(parts[forth]);
        if (forth < ahead) with_earlier(-1, forth);
        Flight& flight = nodes_.select(forth);
        if (graph_.look_up.empty()) load_inputs(flight);
        load_targets();
        forward_to_end(flight, {forth == 0, forth + 1 == count});
      }
      with_later(forth, back);
      if (back < 0) continue;
      out_.begin_section(parts[back]);
      nodes_.select(back);
      nodes_.backward(whole_nodes(), {back == 0, back + 1 == count});
      read_input_gradient(nodes_.select(back));
      with_earlier(back, forth + 1);
    }
    for (Index i = 0; i < count && trains() && !graph_.look_up.empty(); ++i)
      undo_look_up(nodes_.select(i), {i == 0, i + 1 == count});
  }

  /// Before the pipeline starts, as the next is after it has ended.
  void look_up(Flight& flight) {
    if (program_.mesh.segment == 0) {
      out_.emit({Operation::send_receive, graph_.strategy.segment_of(0)});
      receive_values(flight, graph_.looked_up);
    }
    if (!graph_.strategy.reads_inputs()) return;
    out_.begin_section(flight.samples.samples);
    load_inputs(flight);
    nodes_.list_places();
    nodes_.forward(graph_.look_up);
    out_.emit({Operation::send_receive, 0});
    send_values(flight, graph_.looked_up);
  }

  void undo_look_up(Flight& flight, Term term) {
    if (program_.mesh.segment == 0) {
      out_.emit({Operation::send_receive, graph_.strategy.segment_of(0)});
      send_gradients(flight, graph_.looked_up, graph_.look_up.end);
    }
    if (!graph_.strategy.reads_inputs()) return;
    out_.begin_section(flight.samples.samples);
    out_.emit({Operation::send_receive, 0});
    receive_gradients(flight, graph_.looked_up, graph_.look_up.end);
    nodes_.backward(graph_.look_up, term);
  }

  // These four give operands to a `send_receive`.

  void send_values(const Flight& flight, std::span<const Index> values) {
    for (const Index v : values) out_.reads(Role::input, flight.values[v].whole);
  }

  void receive_values(Flight& flight, std::span<const Index> values) {
    for (const Index v : values) {
      flight.values[v] = {nodes_.allocate_like(Role::output, v)};
      out_.writes(Role::output, flight.values[v].whole);
    }
  }

  void send_gradients(const Flight& flight, std::span<const Index> values, Index cut) {
    for (const Index v : values) {
      if (graph_.gets_gradient_from(v, cut)) out_.reads(Role::input, flight.gradients[v]);
    }
  }

  void receive_gradients(Flight& flight, std::span<const Index> values, Index cut) {
    for (const Index v : values) {
      if (!graph_.gets_gradient_from(v, cut)) continue;
      flight.gradients[v] = nodes_.allocate_like(Role::input_gradient, v);
      out_.writes(Role::output, flight.gradients[v]);
    }
  }

  void load_inputs(Flight& flight) {
    if (!graph_.strategy.reads_inputs()) return;
    flight.values[0] = {nodes_.allocate_like(Role::output, 0)};
    out_.emit({.operation = Operation::load_inputs, .workload = nodes_.workload_of(0)})
        .writes(Role::output, flight.values[0].whole);
  }

  void read_input_gradient(const Flight& flight) {
    if (!trains() || !graph_.is_dry_run || !graph_.strategy.reads_inputs()) return;
    out_.emit({.operation = Operation::read_outputs,
               .is_backward = true,
               .workload = nodes_.workload_of(0)})
        .reads(Role::input, flight.gradients[0]);
  }

  void load_targets() {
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
