#pragma once

#include <algorithm>
#include <functional>
#include <map>

#include <dlpar/perf/planned_step.hpp>
#include <dlpar/perf/planner.hpp>
#include <dlpar/perf/simulator.hpp>

namespace dlpar::detail {

/// With as few micro-batches as let it fit into `limit`; with the most, if none do.
inline perf::Choice fit_into(double limit, const perf::NamedPlan& plan, const Graph& graph,
                             const perf::Machine& machine, perf::Job job) {
  const bool may_divide =
      std::none_of(graph.layers().begin(), graph.layers().end(),
                   [](const LayerInfo& layer) { return layer.has(Change::by_forward_pass); });
  constexpr Index most_micro_batches = 1024;
  for (;; job.micro_batches *= 2) {
    const PlannedStep step(graph, strategy_for(graph, plan.plan, machine, job), machine.device,
                           Purpose::train, job.batch);
    if (limit > 0 && may_divide && planned_bytes(step.sharded, step.memory) > limit &&
        2 * job.micro_batches <= std::min(job.batch / job.workers, most_micro_batches))
      continue;
    const std::string parts =
        job.micro_batches > 1 ? text(", ", job.micro_batches, " micro-batches") : "";
    return {plan.name + parts, plan.plan, job,
            Simulator::run(graph, step.sharded, step.program, step.memory, machine)};
  }
}

}  // namespace dlpar::detail

namespace dlpar::perf {

DLPAR_INLINE void sort_by(Goal goal, std::vector<Choice>& choices) {
  // In single precision, so that rounding breaks no tie.
  const auto merit = [&](const Choice& choice) {
    return static_cast<float>(goal == Goal::time ? choice.speedup : choice.efficiency());
  };
  // Clang warns of the insides of std::stable_sort in libstdc++ 12.
  std::multimap<float, Choice, std::greater<>> sorted;
  for (Choice& choice : choices) {
    const float key = merit(choice);
    sorted.emplace(key, std::move(choice));
  }
  choices.clear();
  for (auto& [key, choice] : sorted) choices.push_back(std::move(choice));
}

DLPAR_INLINE std::vector<Choice> rank_plans(const Network& network, const Machine& machine,
                                            const Job& job, const PlannerOptions& options) {
  using detail::text;
  const double limit = options.memory_bytes.value_or(machine.device.memory_bytes);
  detail::require_amount("the limit on memory", limit);
  const double alone =
      predict_step(network, DataParallel<>{}, machine, scaled(job, 1, Scaling::strong))
          .samples_per_second();

  std::vector<Choice> choices;
  std::string refusal;
  std::optional<double> least_memory;
  for (const int workers : options.workers.empty() ? std::vector{job.workers} : options.workers) {
    const Job sized = scaled(job, workers, options.scaling);
    std::vector<NamedPlan> plans = options.plans;
    if (plans.empty()) plans = candidate_policies(candidate_plans(network, workers));
    if (workers == 1 && options.plans.empty()) plans = candidate_plans(network, 1);
    for (const NamedPlan& plan : plans) {
      try {
        Choice choice = detail::fit_into(limit, plan, network.graph(), machine, sized);
        const double memory = choice.step.memory_bytes;
        least_memory = std::min(least_memory.value_or(memory), memory);
        choice.speedup = choice.step.samples_per_second() / alone;
        if (sized.batch != job.batch) {
          choice.warning = text("weak scaling changes the batch from ", job.batch, " to ",
                                sized.batch, ", and so the result of the training");
        }
        if (limit == 0 || memory <= limit) choices.push_back(std::move(choice));
      } catch (const Error& error) {
        if (refusal.empty()) refusal = error.what();
      }
    }
  }
  if (!least_memory) throw Error("no plan is possible: " + refusal);
  if (limit > 0 && *least_memory > limit) {
    throw Error(text("no plan fits into ", limit / 1e6, " MB a worker; the smallest needs ",
                     *least_memory / 1e6, " MB"));
  }
  sort_by(options.goal, choices);
  return choices;
}

DLPAR_INLINE std::optional<Choice> most_workers(const std::vector<Choice>& choices,
                                                double efficiency) {
  detail::require_share("the efficiency", efficiency);
  const Choice* most = nullptr;
  for (const Choice& choice : choices) {
    if (choice.efficiency() < efficiency) continue;
    if (most == nullptr || choice.job.workers > most->job.workers) most = &choice;
  }
  return most != nullptr ? std::optional(*most) : std::nullopt;
}

DLPAR_INLINE Choice size_trials(const Network& network, const Machine& machine, const Job& job,
                                double efficiency) {
  detail::validate(job);
  detail::validate(machine);
  PlannerOptions options;
  const int node = machine.workers_per_node;
  for (int workers = 1; workers <= job.workers; ++workers) {
    if (job.workers % workers == 0 && (node % workers == 0 || workers % node == 0))
      options.workers.push_back(workers);
  }
  const std::optional<Choice> most =
      most_workers(rank_plans(network, machine, job, options), efficiency);
  if (most) return *most;
  throw Error(detail::text("no plan that fits into memory has an efficiency of ", efficiency));
}

}  // namespace dlpar::perf
