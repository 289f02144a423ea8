// Carries out the instructions on targets: reads them, applies the loss, and adds up the metrics.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include <dlpar/comm/collectives/automatic.hpp>
#include <dlpar/comm/collectives/butterfly.hpp>
#include <dlpar/data/any_dataset.hpp>
#include <dlpar/nn/losses/any_loss.hpp>
#include <dlpar/nn/metrics/metrics.hpp>
#include <dlpar/plan/sharded_graph.hpp>
#include <dlpar/runtime/arena.hpp>
#include <dlpar/runtime/lanes.hpp>
#include <dlpar/tensor/host_array.hpp>

namespace dlpar::detail {

class Scorer {
 public:
  /// It borrows all that it is given.
  Scorer(const ShardedGraph& graph, const Lanes& lanes, const AnyLoss& loss, Index top_k)
      : graph_(graph), lanes_(lanes), loss_(loss), top_k_(top_k), totals_(1 + loss.totals) {}

  /// Throws, naming the sample, if the loss refuses any of these targets.
  void check_targets(const AnyDataset& data, Range samples) {
    for (Index sample = samples.begin; sample < samples.end; ++sample) target_of(data, sample);
  }

  /// It lasts until the next targets are read.
  std::span<std::byte> target_of(const AnyDataset& data, Index sample) {
    make_room(1);
    read_checked(data, sample, target_at(0));
    return target_at(0);
  }

  /// Collective. The batches that follow are parts of one, whose loss is that on `only_output` if
  /// one is given.
  void begin_evaluation(const AnyDataset& data, std::optional<Index> only_output) {
    only_output_ = only_output;
    totals_[0] = static_cast<double>(data.size());
    if (loss_.is_weighted && graph_.strategy.mesh.makes_outputs())
      count_targets(data, {{0, data.size()}});
  }

  void begin_batch(const Program& program) {
    chunk_losses_.assign(program.chunk > 0 ? ceil_div(program.batch, program.chunk) : 0, 0);
    chunk_ends_.clear();
    counted_ = 0;
    if (program.purpose == Purpose::train) {
      only_output_.reset();
      totals_[0] = static_cast<double>(program.batch);
    }
    metrics_ = {};
  }

  /// Collective. The first backward pass must already know by what the loss is divided.
  void count_targets(const AnyDataset& data, const Selection& batch) {
    const Strategy& strategy = graph_.strategy;
    // The bits of a sum of weights depend on its order.
    const bool shares =
        strategy.sync.in_lockstep && !(strategy.circumstances.reproducible && loss_.is_weighted);
    const Range places = shares ? Partition{batch.size(), strategy.mesh.workers}[strategy.mesh.rank]
                                : Range{0, batch.size()};
    const std::span<double> sums = std::span(totals_).subspan(1);
    std::ranges::fill(sums, 0);
    for (Index place = places.begin; place < places.end; ++place) {
      loss_.add_to_totals(target_of(data, batch[place]), sums);
      note_progress();
    }
    if (shares) Butterfly::all_reduce(lanes_.group(Axis::workers), sums);
  }

  /// Each worker reads its own. They follow the activations wherever those go.
  void load_targets(const AnyDataset& data, const Selection& batch, const MicroBatch& samples) {
    const Range held = samples.of_tensor_group();
    make_room(held.size());
    for (Index place = samples.own().begin; place < samples.own().end; ++place)
      read_checked(data, batch[place], target_at(place - held.begin));
  }

  void gather_targets(const MicroBatch& samples) {
    const Partition blocks{samples.of_tensor_group().size(), samples.mesh.tensor_size,
                           loss_.target_bytes};
    graph_.strategy.communicator.execute(lanes_.group(Axis::tensor),
                                         AllGather{{targets_.data(), blocks.elements()}, blocks});
  }

  /// `places` are those of the tensor group's samples in this pass.
  void apply_loss(const Instruction& instruction, const Arena& arena, const MicroBatch& samples,
                  std::span<const Index> places, Index batch, bool is_dry_run) {
    const Shard& shard = graph_.values[instruction.subject].shard;
    const Workload& workload = instruction.workload;
    const Index before = samples.count_before(instruction.pass, samples.mesh.tensor_group().begin);
    const Index each = graph_.scored_rows();
    const Index rows = workload.rows(each);
    const bool is_split = shard.is(Distribution::feature_sharded);
    const bool is_counted_here = !is_split || shard.member == 0;
    const Buffer targets = arena.find(instruction, Role::targets);
    lanes_.main.feed(targets, [&](const Buffer& host) {
      const Index bytes = loss_.target_bytes / each;
      for (Index row = 0, run = 0; row < rows; row += run) {
        const Index whole = workload.rows_before + row;
        const Index place = places[workload.first - before + whole / each];
        run = std::min(each - whole % each, rows - row);
        std::copy_n(
            target_at(place - samples.of_tensor_group().begin).data() + whole % each * bytes,
            run * bytes, host.data + row * bytes);
      }
      const auto& count =
          only_output_ && !loss_.count ? loss_.judged[*only_output_].count : loss_.count;
      if (is_counted_here) metrics_.samples += count ? count(bytes_in(host)) : rows;
    });
    const auto combine = [&](const Buffer& values, Combine how) {
      // A few numbers for each sample, which must stay exact whatever the plan's policy does.
      if (is_split)
        Automatic::execute(lanes_.group(Axis::tensor),
                           AllReduce{values, lanes_.main.reduction(how)});
    };
    // A gradient that is applied by itself stands for the whole batch.
    const int stands_for =
        graph_.strategy.sync.approximate && !is_dry_run ? samples.mesh.workers : 1;
    const Buffer results = arena.find(instruction, Role::results);
    const Index end = counted_ + rows;
    const Index width = shard.sample.elements() / each;
    const Index ranks = results.count / 2;
    // nvcc 13.0 crashes if this is written within the braces below.
    const Range outputs = is_split ? shard.features() : Range{0, width};
    loss_.evaluate(
        lanes_.main,
        {rows, width, outputs, arena.find(instruction, Role::input), targets,
         results[{counted_, end}], results[{ranks + counted_, ranks + end}],
         arena.find(instruction, Role::scratch), arena.find(instruction, Role::input_gradient),
         totals_, stands_for, combine, only_output_, is_split});
    if (is_counted_here) counted_ = end;
    if (samples.chunk > 0 && rows > 0)
      chunk_ends_.push_back({(samples.samples.begin + workload.first) / samples.chunk, end});
    // Now, so that the host can go on to the next batch while a device runs the backward pass.
    const bool is_last = samples.samples.end == batch &&
                         std::max<Index>(instruction.pass, 0) + 1 == samples.passes();
    if (is_last) lanes_.main.request(results);
  }

  /// Collective in a reproducible run, where the first worker counts all losses, chunk by chunk.
  void read_metrics() {
    if (counted_ > 0)
      lanes_.main.collect([&](const Buffer& results) {
        visit_reals(results, [&](auto values) { this->add_up(values); });
      });
    if (!chunk_losses_.empty()) {
      Group& workers = lanes_.group(Axis::workers);
      Butterfly::all_reduce(workers, chunk_losses_);
      if (workers.rank() == 0)
        metrics_.total_loss = std::accumulate(chunk_losses_.begin(), chunk_losses_.end(), 0.0);
    }
    metrics_.total_loss *= loss_.reported_factor(totals_);
  }

  /// The sums over the samples of the last batch that this worker counts.
  const Metrics& metrics() const { return metrics_; }

 private:
  /// Of the results that one instruction has written.
  struct ChunkEnd {
    Index chunk;
    Index end;
  };

  template <std::floating_point T>
  void add_up(std::span<T> results) {
    const auto sum = [&](double total, Index begin, Index end) {
      for (Index i = begin; i < end; ++i) total += static_cast<double>(results[i]);
      return total;
    };
    Index done = 0;
    for (const ChunkEnd& run : chunk_ends_)
      chunk_losses_[run.chunk] =
          sum(chunk_losses_[run.chunk], std::exchange(done, run.end), run.end);
    metrics_.total_loss = sum(0, done, counted_);
    Index hits = 0;
    Index top_k_hits = 0;
    const auto top_k = static_cast<T>(top_k_);
    for (const T rank : results.subspan(results.size() / 2, counted_)) {
      hits += rank < 1 ? 1 : 0;
      top_k_hits += rank < top_k ? 1 : 0;
    }
    metrics_.hits = static_cast<double>(hits);
    metrics_.top_k_hits = static_cast<double>(top_k_hits);
  }

  void make_room(Index samples) {
    const Index bytes = samples * loss_.target_bytes;
    if (targets_.size() < bytes) targets_ = HostArray<std::byte>(bytes);
  }

  std::span<std::byte> target_at(Index place) const {
    return targets_.span().subspan(place * loss_.target_bytes, loss_.target_bytes);
  }

  void read_checked(const AnyDataset& data, Index sample, std::span<std::byte> target) const {
    data.read_target(sample, target);
    try {
      if (loss_.check) loss_.check(target);
    } catch (const Error& error) {
      throw Error(text("sample ", sample, ": ", error.what()));
    }
  }

  const ShardedGraph& graph_;
  Lanes lanes_;
  const AnyLoss& loss_;
  Index top_k_;
  HostArray<std::byte> targets_;  // of the tensor group's samples in a micro-batch
  Index counted_ = 0;             // rows of results
  std::vector<double> totals_;    // see `AnyLossPass`
  std::optional<Index> only_output_;
  std::vector<ChunkEnd> chunk_ends_;
  std::vector<double> chunk_losses_;  // of the whole batch, with zeros for other workers'
  Metrics metrics_;
};

}  // namespace dlpar::detail
