// --plan auto: the plan that the performance model finds fastest for the workers at hand.
#pragma once

#include <iostream>
#include <optional>
#include <string>

#include <dlpar/perf.hpp>
#include <dlpar/perf_io.hpp>

#include "parallelism.hpp"

struct AutoPlan {
  std::string profile;
  std::optional<double> memory_gb;

  void add_to(CommandLine& command_line) {
    command_line.path("--profile", profile,
                      "For --plan auto, from calibrate; without it, the machine is measured first");
    command_line.real("--memory", memory_gb, "For --plan auto: the GB that a worker may hold");
  }

  /// Collective. It sets the micro-batches and the recomputation in `options` too.
  template <dlpar::Backend B>
  dlpar::AnyPlan choose(dlpar::Group& world, const Parallelism& flags,
                        const dlpar::perf::Network& network, dlpar::Index batch,
                        int optimizer_states, dlpar::TrainerOptions<B>& options) const {
    using namespace dlpar;
    if (flags.plan != "auto") {
      if (!profile.empty() || memory_gb) throw Error("--profile and --memory need --plan auto");
      return flags.make_plan();
    }
    const auto plans = flags.candidates(network, world.size());
    if (plans.size() == 1 && !memory_gb) return plans[0].plan;
    const perf::Machine machine = profile.empty() ? perf::calibrate<B>(world, {options.backend, 1})
                                                  : io::read_profile(profile);
    const perf::Job job{batch,
                        world.size(),
                        options.gradients.micro_batches,
                        options.communication,
                        optimizer_states,
                        sizeof(typename B::Scalar),
                        options.memory,
                        false,
                        options.reproducible};
    const double limit = 1e9 * memory_gb.value_or(0);
    const perf::Choice best =
        perf::rank_plans(network, machine, job, {.memory_bytes = limit, .plans = plans})[0];
    if (best.job.offloaded) throw Error("only an Offloaded optimizer would fit: " + best.name);
    options.gradients.micro_batches = best.job.micro_batches;
    options.memory = best.job.memory;
    // The planner does not see the kernels' scratch space, but the trainer does.
    if (limit >= 1) options.memory.budget_bytes = static_cast<Index>(std::min(limit, 1e18));
    if (world.rank() == 0) {
      std::cerr << "plan: " << best.name << "; " << 1e3 * best.step.step_seconds
                << " ms a step are predicted\n";
    }
    return best.plan;
  }
};
