// The first worker's program for a job, made by the trainer's own passes. No other worker has more
// samples or more features.
#pragma once

#include <dlpar/backend/cpu/weight_layout.hpp>
#include <dlpar/perf/job.hpp>
#include <dlpar/perf/machine.hpp>
#include <dlpar/plan/lower.hpp>
#include <dlpar/plan/memory_plan.hpp>
#include <dlpar/plan/schedule.hpp>

namespace dlpar::detail {

/// Only a stage knows what it needs, and here there are none. Kernels' scratch space is left out.
inline Needs estimate_needs(const Graph& graph, const ShardedGraph& sharded, Index n,
                            const Workload& workload) {
  const ShardedGraph::Node& node = sharded.nodes[n];
  const Index value =
      workload.mode == Mode::training ? sharded.output_of(node).region(workload.batch).size() : 0;
  Needs needs{.reads_output = false};
  for (const LayerWithEpilogue& fused : node.fused) {
    const LayerInfo& layer = graph.layers()[fused.layers.begin];
    // Attention, a recurrence or a product of branches.
    const bool keeps_others = layer.joins() && layer.flops > 0 && layer.name != SumOfTwo::name;
    const bool is_recurrent = layer.token_use != TokenUse::each_alone && layer.makes_sequences() &&
                              layer.flops > 0 && !layer.parameters.empty();
    const bool keeps_input = keeps_others || (layer.flops > 0 && !layer.parameters.empty());
    needs.reads_other_inputs = needs.reads_other_inputs || keeps_others;
    if (is_recurrent) needs.saved += value * (2 + layer.input.elements() / layer.output.elements());
    const bool keeps_winners = fused.epilogue.max_pool.has_value();
    if (fused.layers.begin == node.layers.begin) {
      needs.reads_input = keeps_input && !is_recurrent;
      needs.can_accumulate =
          layer.convolution || (layer.makes_sequences() && layer.fusion == Fusion::product);
    } else if (keeps_input || needs.reads_output) {
      needs.saved += value;
    }
    if (keeps_winners) needs.saved += value;
    const bool is_linear = keeps_input || layer.joins() || layer.head_groups > 0;
    needs.reads_output = layer.flops > 0 && !keeps_winners &&
                         (!is_linear || (fused.epilogue.relu && !layer.eps_of_fold));
  }
  return needs;
}

inline Strategy strategy_for(const Graph& graph, const AnyPlan& plan, const perf::Machine& machine,
                             const perf::Job& job) {
  validate(job);
  validate(machine);
  const bool on_device = !machine.device.is_cpu;
  return {graph.layers(),
          plan,
          {job.workers, 0, on_device, on_device || job.workers > machine.workers_per_node,
           job.communication, job.micro_batches, false, job.optimizer_states, job.scalar_bytes}};
}

struct PlannedStep {
  PlannedStep(const Graph& graph, const Strategy& strategy, const perf::Device& device,
              Purpose purpose, Index batch)
      : sharded(lower(graph, strategy, [&](const WeightFormat& format) {
          return device.is_cpu ? cpu::WeightLayout(format.role, format.shape, format.groups).size()
                               : format.shape.elements();
        })) {
    StepScheduler(sharded, program)
        .write(purpose, batch, strategy.circumstances.micro_batches,
               [&](Index node, const Workload& workload) {
                 return estimate_needs(graph, sharded, node, workload);
               });
    memory.place(program);
  }

  ShardedGraph sharded;
  Program program;
  MemoryPlan memory;
};

}  // namespace dlpar::detail
