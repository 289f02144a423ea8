// Tries every exact plan on the performance model, and ranks them.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/perf/candidates.hpp>
#include <dlpar/perf/predict.hpp>

namespace dlpar::perf {

enum class Goal : std::uint8_t {
  time,
  cost  ///< The time of all workers together, to which money and energy are proportional.
};

struct PlannerOptions {
  std::vector<int> workers = {};  ///< To choose from; by default the job's.
  Scaling scaling = Scaling::strong;
  Goal goal = Goal::time;
  /// Of a worker; by default the device's. A batch that does not fit is taken in micro-batches,
  /// unless that would change a `BatchNorm`'s statistics.
  std::optional<double> memory_bytes = std::nullopt;
  /// To choose from; by default `candidate_plans` under each of `candidate_policies`.
  std::vector<NamedPlan> plans = {};
};

struct Choice {
  std::string name;
  AnyPlan plan;
  Job job;
  Prediction step;
  double speedup = 1;  ///< In samples a second, over one worker with the job's batch.
  std::string warning = {};

  double efficiency() const { return speedup / job.workers; }
};

}  // namespace dlpar::perf

namespace dlpar::detail {

/// With as few micro-batches as let it fit into `limit`; with the most, if none do.
inline perf::Choice fit_into(double limit, const perf::NamedPlan& plan,
                             const perf::Network& network, const perf::Machine& machine,
                             perf::Job job) {
  const bool may_divide =
      std::none_of(network.layers().begin(), network.layers().end(),
                   [](const LayerInfo& layer) { return layer.has(Change::by_forward_pass); });
  constexpr Index most_micro_batches = 1024;
  while (limit > 0 && may_divide &&
         2 * job.micro_batches <= std::min(job.batch / job.workers, most_micro_batches) &&
         MemoryCounter::bytes_of({network, plan.plan, machine, job, Mode::training}) > limit)
    job.micro_batches *= 2;
  const std::string parts =
      job.micro_batches > 1 ? text(", ", job.micro_batches, " micro-batches") : "";
  return {plan.name + parts, plan.plan, job, perf::predict_step(network, plan.plan, machine, job)};
}

}  // namespace dlpar::detail

namespace dlpar::perf {

/// The best first. Equals keep their order.
inline void sort_by(Goal goal, std::vector<Choice>& choices) {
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

/// The best first. Throws, with the reason, if nothing is left.
inline std::vector<Choice> rank_plans(const Network& network, const Machine& machine,
                                      const Job& job, const PlannerOptions& options = {}) {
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
        Choice choice = detail::fit_into(limit, plan, network, machine, sized);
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

/// Of the choices that keep `efficiency`, the first with the most workers.
inline std::optional<Choice> most_workers(const std::vector<Choice>& choices, double efficiency) {
  detail::require_share("the efficiency", efficiency);
  const Choice* most = nullptr;
  for (const Choice& choice : choices) {
    if (choice.efficiency() < efficiency) continue;
    if (most == nullptr || choice.job.workers > most->job.workers) most = &choice;
  }
  return most != nullptr ? std::optional(*most) : std::nullopt;
}

/// For a search on `job.workers`: the largest group for each trial that keeps `efficiency` and
/// leaves no worker over, with its plan.
inline Choice size_trials(const Network& network, const Machine& machine, const Job& job,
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
