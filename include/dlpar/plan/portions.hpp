// What one instruction takes of a worker's samples: as a rule all, but in a reproducible run a
// chunk, and of streamed logits a turn on some tokens.
#pragma once

#include <algorithm>
#include <optional>

#include <dlpar/plan/program_writer.hpp>
#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

struct Portion {
  Workload workload;
  Range chunks = {};  ///< Their numbers in the batch.
  /// Among the worker's, if its operands are parts of buffers that have them all.
  std::optional<Range> samples = std::nullopt;
  /// Among the worker's tokens, if it has buffers of its own for just those.
  std::optional<Range> turn = std::nullopt;
  bool is_first = true;  ///< Of the turns on its samples, like the next.
  bool is_last = true;

  /// Of a buffer with `width` elements for each sample.
  Operand of(const Operand& all, Index width) const {
    return samples && is_present(all)
               ? part_of(all, samples->begin * width, samples->size() * width)
               : all;
  }
};

/// For the pass of a micro-batch that is being written.
class Portions {
 public:
  using Task = FunctionRef<void(const Portion&)>;

  /// It borrows the first two.
  Portions(const ShardedGraph& graph, const Program& program, const MicroBatch& samples, Index pass)
      : graph_(graph), program_(program), samples_(samples), pass_(pass) {}

  /// That other tensor groups bring to the pass before this one's.
  Index samples_before() const {
    return samples_.count_before(pass_, program_.mesh.tensor_group().begin);
  }

  /// Of the node that makes `value`.
  Workload workload_of(Index value, std::optional<Range> turn = std::nullopt) const {
    const Mesh& mesh = program_.mesh;
    const Index batch = samples_.count_before(pass_, mesh.tensor_group().end) - samples_before();
    const Shard& shard = graph_.values[value].shard;
    const Index each = shard.pixels();
    Range rows = shard.rows(batch);
    if (program_.tokens > 0) turn = {0, program_.tokens};
    if (turn && is_sequence(shard.sample))
      rows = {rows.begin + turn->begin, rows.begin + turn->end};
    const Index first = rows.begin / each;
    Workload workload{
        program_.purpose == Purpose::train || graph_.is_dry_run ? Mode::training : Mode::inference,
        batch, 0, samples_.count_before(pass_, mesh.workers), samples_before() + first};
    if (rows.empty()) return workload;
    workload.samples = ceil_div(rows.end, each) - first;
    workload.rows_before = rows.begin % each;
    workload.rows_after = round_up(rows.end, each) - rows.end;
    workload.continues = program_.tokens > 0;
    return workload;
  }

  /// In scalars.
  Index size_of(Index value, std::optional<Range> turn = std::nullopt) const {
    const Shard& shard = graph_.values[value].shard;
    const Region region = shard.region(workload_of(value).batch);
    const Index of_token = is_sequence(shard.sample) ? region.columns.size() : 1;
    if (program_.tokens > 0) turn = {0, program_.tokens};
    const Index elements = turn ? turn->size() * of_token : region.size();
    return graph_.values[value].is_narrow ? ceil_div(elements, 2) : elements;
  }

  /// There is always one, though it may be empty.
  void for_each(Index value, Task task) const {
    const Portion all = whole(value);
    if (all.chunks.empty()) return task(all);
    for (Index i = 0; i < all.chunks.size(); ++i) {
      const Range some = piece(i * program_.chunk, program_.chunk, all.workload.samples);
      task({{all.workload.mode, some.size(), some.size(), some.size(),
             all.workload.first + some.begin},
            {all.chunks.begin + i, all.chunks.begin + i + 1},
            some});
    }
  }

  /// Of the node's output. One that measures must see its chunks together.
  void for_each(const ShardedGraph::Node& node, Task task) const {
    if (!node.layers.empty() && !graph_.has_statistics(node)) return for_each(node.output, task);
    Portion all = whole(node.output);
    all.workload.chunk = program_.chunk;
    task(all);
  }

  /// The logits of all tokens may outweigh the rest of a network's activations. So they are made a
  /// few at a time, but enough to be worth reading the weights.
  void for_each_turn(const ShardedGraph::Node& head, Task task) const {
    constexpr Index most_turns = 1024;  // Each has instructions of its own.
    const Index enough = graph_.strategy.circumstances.on_device ? 8192 : 256;
    const Shard& input = graph_.input_of(head);
    const Index most = std::max(enough, enough * 8192 / features_of(graph_.output_of(head).sample));
    for_each(head.inputs[0], [&](const Portion& portion) {
      const Index first = portion.samples.value_or(Range{}).begin * input.pixels();
      const Index tokens = portion.workload.rows(input.pixels());
      const Partition turns{tokens, std::clamp<Index>(ceil_div(tokens, most), 1, most_turns)};
      for (Index i = 0; i < turns.parts; ++i) {
        const Range turn{first + turns[i].begin, first + turns[i].end};
        task({workload_of(head.output, turn), portion.chunks, std::nullopt, turn, i == 0,
              i + 1 == turns.parts});
      }
    });
  }

 private:
  Portion whole(Index value) const {
    return {workload_of(value), program_.chunk > 0 ? samples_.chunks_of(samples_.own()) : Range{}};
  }

  const ShardedGraph& graph_;
  const Program& program_;
  MicroBatch samples_;
  Index pass_;
};

}  // namespace dlpar::detail
