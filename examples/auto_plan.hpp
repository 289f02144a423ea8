// --plan auto: the plan that the performance model finds fastest for the workers at hand.
#pragma once

#include <iostream>
#include <string>

#include <dlpar/perf.hpp>
#include <dlpar/perf_io.hpp>

#include "parallelism.hpp"

struct AutoPlan {
  std::string profile;

  void add_to(CommandLine& command_line) {
    command_line.path("--profile", profile,
                      "For --plan auto, from calibrate; without it, the machine is measured first");
  }

  /// Collective.
  template <dlpar::Backend B>
  dlpar::AnyPlan choose(dlpar::Group& world, const Parallelism& flags,
                        const dlpar::perf::Network& network, dlpar::Index batch,
                        const dlpar::TrainerOptions<B>& options) const {
    using namespace dlpar;
    if (flags.plan != "auto") {
      if (!profile.empty()) throw Error("--profile needs --plan auto");
      return flags.make_plan();
    }
    const auto plans = flags.candidates(network, world.size());
    if (plans.size() == 1) return plans[0].plan;
    const perf::Machine machine = profile.empty() ? perf::calibrate<B>(world, {options.backend, 1})
                                                  : io::read_profile(profile);
    const perf::Job job{batch, world.size(), options.gradients.micro_batches,
                        options.communication};
    const perf::Choice best =
        perf::rank_plans(network, machine, job, {.memory_bytes = 0, .plans = plans})[0];
    if (world.rank() == 0) {
      std::cerr << "plan: " << best.name << "; " << 1e3 * best.step.step_seconds
                << " ms a step are predicted\n";
    }
    return best.plan;
  }
};
