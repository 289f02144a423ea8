// Cuts a pipeline so that its segments take about equally long. It counts the work of a micro-batch
// on one worker, as the planner does, and prices that at a typical processor's rates; nothing is
// timed, so every rank and every run cuts alike.
#pragma once

#include <algorithm>
#include <vector>

#include <dlpar/plan/estimate.hpp>
#include <dlpar/plan/lower.hpp>
#include <dlpar/plan/work.hpp>

namespace dlpar::detail {

/// In FLOPs, or in those for which there would be time.
inline double typical_cost(const Work& work, bool on_device) {
  const double of_byte = on_device ? 20 : 3;
  return work.flops + of_byte * (work.bytes + work.weight_bytes + work.inner_bytes);
}

/// One for each layer.
inline std::vector<PieceCost> layer_costs(const Graph& graph, const Circumstances& where,
                                          StoredSize stored_size) {
  constexpr Index samples = 8;
  const ShardedGraph alone =
      lower(graph,
            {graph.layers(),
             DataParallel<>{},
             {.on_device = where.on_device, .scalar_bytes = where.scalar_bytes}},
            stored_size);
  // The middle one of three adds to gradients and updates nothing, as most do.
  const Program program = estimate_program(graph, alone, {Purpose::train, 3 * samples, 3});
  const Range middle = program.sections[2].instructions;
  const WorkCounter counter(graph, alone, program, {!where.on_device, !where.on_device});
  std::vector<PieceCost> costs;
  for (Index i = 0; i < std::ssize(graph.layers()); ++i) costs.push_back({i, 0});
  double total = 0;
  for (Index i = middle.begin, layer = 0; i < middle.end; ++i) {
    const Instruction& instruction = program.instructions[i];
    if (instruction.operation == Operation::compute &&
        !alone.nodes[instruction.subject].layers.empty())
      layer = alone.nodes[instruction.subject].layers.begin;
    double cost = typical_cost(counter.of(instruction), where.on_device);
    for (const Work& work : counter.of_followers(instruction))
      cost += typical_cost(work, where.on_device);
    costs[layer].own += cost;
    total += cost;
  }

  // Layers that are fused are parted only if there is no other way.
  for (PieceCost& cost : costs) cost.of_cut = total;
  const double of_sent_byte = where.gains_from_overlap ? 700 : 10;  // Between processes, 1 Gbit/s.
  for (Index n = 0; n < std::ssize(alone.nodes); ++n) {
    if (alone.nodes[n].layers.empty()) continue;
    double elements = 0;
    for (const Index v : values_across(alone, n))
      elements += static_cast<double>(samples * alone.values[v].shard.sample.elements());
    costs[alone.nodes[n].layers.begin].of_cut =
        std::min(of_sent_byte * static_cast<double>(where.scalar_bytes) * elements, total / 2);
  }
  for (Index i = 0; i < std::ssize(costs); ++i) {
    const LayerInfo& layer = graph.layers()[i];
    if (!layer.has(Change::by_forward_pass)) continue;
    // Shared statistics must stay in one segment.
    for (Index cut = layer.tied_layer.value_or(i) + 1; cut <= i; ++cut)
      costs[cut].of_cut = 4 * total;
  }
  return costs;
}

/// Unless it has them, or needs none.
inline void choose_cuts(const Graph& graph, Strategy& strategy, StoredSize stored_size) {
  if (std::ssize(strategy.cuts) + 1 == strategy.mesh.segments) return;
  strategy.cuts = balanced_cuts(layer_costs(graph, strategy.circumstances, stored_size),
                                strategy.mesh.segments);
}

}  // namespace dlpar::detail
