// Prices a program: goes through its instructions with a clock for each lane.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include <dlpar/perf/prediction.hpp>
#include <dlpar/perf/transfers.hpp>
#include <dlpar/perf/work.hpp>
#include <dlpar/plan/memory_plan.hpp>
#include <dlpar/plan/shard_parameters.hpp>

namespace dlpar::detail {

inline double planned_bytes(const ShardedGraph& sharded, const MemoryPlan& memory) {
  return parameter_bytes(sharded) + static_cast<double>(memory.bytes());
}

class Simulator {
 public:
  static perf::Prediction run(const Graph& graph, const ShardedGraph& sharded,
                              const Program& program, const MemoryPlan& memory,
                              const perf::Machine& machine) {
    Simulator simulator(graph, sharded, program, machine);
    if (program.purpose == Purpose::train) simulator.wait_for(simulator.transfers_.bookkeeping());
    for (const Section& section : program.sections) simulator.run(section);
    simulator.result_.step_seconds = std::max(simulator.now_, simulator.link_free_at_);
    simulator.result_.memory_bytes = planned_bytes(sharded, memory);
    return std::move(simulator.result_);
  }

 private:
  struct Price {
    double seconds;
    double flops;
    double bytes;
    Transfer transfer;
  };

  Simulator(const Graph& graph, const ShardedGraph& sharded, const Program& program,
            const perf::Machine& machine)
      : graph_(graph),
        sharded_(sharded),
        program_(program),
        machine_(machine),
        work_(graph, sharded, program, machine.device),
        transfers_(graph, sharded, program, machine),
        result_{program.mesh.size(), program.batch},
        layer_rows_(graph.layers().size()),
        done_at_(program.instructions.size()) {
    // What moves a value counts for the layer that needs it.
    for (const ShardedGraph::Node& node : sharded.nodes) {
      node_rows_.push_back(std::ssize(result_.layers));
      if (node.layers.empty()) continue;
      const LayerInfo& layer = graph.layers()[node.layers.begin];
      std::fill_n(layer_rows_.begin() + node.layers.begin, node.layers.size(), node_rows_.back());
      std::string names;
      for (const LayerWithEpilogue& fused : node.fused)
        names += text(names.empty() ? "" : "+", graph.layers()[fused.layers.begin].name);
      result_.layers.push_back({layer.path + " (" + names + ')'});
    }
    row_ = &result_.layers.emplace_back(perf::LayerCost{
        program.purpose == Purpose::predict ? "input and output" : "input and loss"});
  }

  void run(const Section& section) {
    const MicroBatch samples = program_.micro_batch(section);
    std::vector<Price> prices;
    for (Index i = section.instructions.begin; i < section.instructions.end; ++i) {
      std::vector<Work> all = work_.of_followers(program_.instructions[i]);
      all.push_back(work_.of(program_.instructions[i]));
      Price& price =
          prices.emplace_back(Price{0, 0, 0, transfers_.of(program_.instructions[i], samples)});
      for (const Work& work : all) {
        price.seconds += work.kernel.empty() ? 0 : seconds_of(work, machine_, result_.workers);
        price.flops += work.flops;
        price.bytes += work.bytes + work.weight_bytes + work.inner_bytes;
      }
    }
    for (Index repetition = 0; repetition < section.times; ++repetition) {
      for (Index i = section.instructions.begin; i < section.instructions.end; ++i)
        run(i, prices[i - section.instructions.begin]);
    }
  }

  /// Arithmetic takes the worker's time on either lane, since both share its processor.
  void run(Index i, const Price& price) {
    const Instruction& instruction = program_.instructions[i];
    if (instruction.operation == Operation::wait) {
      now_ = std::max(now_, done_at_[instruction.subject]);
      return;
    }
    choose_row(instruction);
    const bool is_forward = instruction.operation < Operation::copy && !instruction.is_backward;
    (is_forward ? row_->forward_seconds : row_->backward_seconds) += price.seconds;
    row_->flops += price.flops;
    row_->bytes += price.bytes;
    result_.compute_seconds += price.seconds;
    now_ += price.seconds;
    instruction.lane == Lane::main ? wait_for(price.transfer) : start(price.transfer);
    done_at_[i] = link_free_at_;
  }

  void choose_row(const Instruction& instruction) {
    const auto row_of = [&](Index parameter) {
      return &result_.layers[layer_rows_[graph_.parameters()[parameter].node]];
    };
    const Operation operation = instruction.operation;
    if (operation < Operation::compute) {
      row_ = &result_.layers.back();
    } else if (operation <= Operation::pad) {
      row_ = &result_.layers[node_rows_[instruction.subject]];
    } else if (operation == Operation::push || operation == Operation::pull) {
      row_ = row_of(sharded_.buckets[instruction.subject].parameters.back());
    } else if (operation == Operation::update) {
      row_ = row_of(instruction.subject);
    }
  }

  /// Returns how long it takes, if it begins `at` that time.
  double use_link(const Transfer& transfer, double at) {
    double seconds = transfer.seconds;
    if (transfer.shaped_seconds > 0) {
      const perf::Link& link = machine_.between_nodes;
      saved_up_ = std::min(saved_up_ + std::max(at - idle_since_, 0.0),
                           link.burst_bytes / std::max(link.bytes_per_second, 1.0));
      const double spent = std::min(saved_up_, transfer.shaped_seconds);
      saved_up_ -= spent;
      seconds -= spent;
      idle_since_ = std::max(idle_since_, at) + seconds;
    }
    result_.communication_seconds += seconds;
    result_.sent_bytes += std::round(transfer.bytes);
    row_->communication_seconds += seconds;
    return seconds;
  }

  /// It delays whatever is on its way in the background.
  void wait_for(const Transfer& transfer) {
    const double seconds = use_link(transfer, now_);
    if (link_free_at_ > now_) link_free_at_ += seconds;
    now_ += seconds;
  }

  void start(const Transfer& transfer) {
    const double at = std::max(link_free_at_, now_);
    link_free_at_ = at + use_link(transfer, at);
  }

  const Graph& graph_;
  const ShardedGraph& sharded_;
  const Program& program_;
  const perf::Machine& machine_;
  WorkCounter work_;
  TransferCounter transfers_;
  perf::Prediction result_;
  // In the prediction's layers.
  std::vector<Index> node_rows_;
  std::vector<Index> layer_rows_;
  perf::LayerCost* row_;         // that is charged
  std::vector<double> done_at_;  // for each instruction on the background lane
  double now_ = 0;
  double link_free_at_ = 0;
  double idle_since_ = 0;
  double saved_up_ = 0;  // seconds of sending, for a burst
};

}  // namespace dlpar::detail
