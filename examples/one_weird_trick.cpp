// Compares the plans on the single-column AlexNet, with the paper's loss and update rule, on random
// images: the time of a step, what a worker sends in it, and the memory that a worker holds.

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/dlpar.hpp>

#include "parallelism.hpp"

using namespace dlpar;

namespace {

constexpr auto net = models::alexnet();

struct Settings {
  Cluster cluster;
  Index images = 16;
  Index steps = 2;
  std::string only = "all";
  bool json = false;
};

std::vector<std::pair<std::string, AnyPlan>> plans() {
  return {{"data", DataParallel{}},
          {"data-sharded", DataParallel<>{.sharding = Sharding::gradients}},
          {"model", ModelParallel{}},
          {"all-at-once", Hybrid{}},
          {"take-turns", Hybrid<>{.scheme = Scheme::take_turns}},
          {"slices", Hybrid<>{.scheme = Scheme::slices}},
          {"variable-batch",
           Hybrid<>{.scheme = Scheme::take_turns, .variable_batch = VariableBatch{}}}};
}

/// Made when they are read, so that each worker has only its own.
struct RandomImages {
  Index count;

  Index size() const { return count; }
  static Shape input_shape() { return net.input_shape(); }
  static Shape target_shape() { return {}; }
  static void read_input(Index sample, std::span<float> pixels) {
    const Random random(sample);
    for (Index i = 0; i < std::ssize(pixels); ++i) pixels[i] = random.uniform(i) - 0.5F;
  }
  static void read_target(Index sample, std::span<Index> label) { label[0] = sample % 1000; }
};

/// Of the worker that has the most of each.
struct Costs {
  double seconds = 0;
  double values_sent = 0;
  double megabytes = 0;
};

Index workers_in(const Group& world, const Settings& settings) {
  return std::max<Index>(world.size() - settings.cluster.servers, 1);
}

Costs measure(const Settings& settings, Group& world, const AnyPlan& plan) {
  const RandomImages batch{settings.images * workers_in(world, settings)};
  // The paper's rate is for 128 images. It also starts with biases that we leave out, so go slowly.
  const auto sgd =
      scale_linearly(KrizhevskySgd{.lr = 1e-4}, static_cast<double>(batch.size()) / 128);
  auto trainer = make_trainer<Cpu<float>>(settings.cluster.with_policy(plan), world, net,
                                          IndependentLogistic{}, sgd,
                                          settings.cluster.trainer_options<Cpu<float>>());
  trainer.step(batch);  // which allocates

  const Traffic before = world.sent();
  const Progress timed = trainer.fit(batch, {.epochs = settings.steps, .batch = batch.size()});
  const auto steps = static_cast<double>(settings.steps);
  std::array most{timed.seconds / steps,
                  static_cast<double>((world.sent() - before).bytes) / sizeof(float) / steps,
                  static_cast<double>(trainer.memory_bytes()) / (1 << 20)};
  Automatic::all_reduce(world, most, [](double a, double b) { return std::max(a, b); });
  // What MPI sends for its own collectives is not counted.
  const bool counted = settings.cluster.comm != Native::name || world.processes() == 1;
  return {most[0], counted ? most[1] : NAN, most[2]};
}

void compare(const Settings& settings, Group& world) {
  if (world.rank() == 0 && !settings.json) {
    std::cout << workers_in(world, settings) << " workers with " << settings.images
              << " images each\n"
              << "plan             s a step  M values sent  MB held\n";
  }
  for (const auto& [name, plan] : plans()) {
    if (settings.only != "all" && settings.only != name) continue;
    Costs costs;
    try {
      costs = measure(settings, world, plan);
    } catch (const CommError&) {
      throw;
    } catch (const Error& refusal) {
      if (settings.only != "all") throw;
      if (world.rank() == 0) std::cerr << name << " is left out: " << refusal.what() << '\n';
      continue;
    }
    if (world.rank() != 0) continue;
    if (settings.json) {
      print_json({{"plan", name},
                  {"step_seconds", costs.seconds},
                  {"values_sent", costs.values_sent},
                  {"megabytes", costs.megabytes}});
    } else {
      std::cout << std::left << std::setw(15) << name << std::right << std::fixed
                << std::setprecision(2) << std::setw(10) << costs.seconds << std::setw(15)
                << costs.values_sent / 1e6 << std::setprecision(0) << std::setw(9)
                << costs.megabytes << '\n'
                << std::flush;
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  std::vector<std::string> names{"all"};
  for (const auto& plan : plans()) names.push_back(plan.first);
  CommandLine command_line("Compares the parallel plans on AlexNet.");
  settings.cluster.add_to(command_line);
  command_line.count("--images", settings.images, 1, 100'000, "Of each worker, in a step");
  command_line.count("--steps", settings.steps, 1, 100'000, "Timed steps, after one that is not");
  command_line.choice("--only", settings.only, names, "The plan to run");
  command_line.flag("--json", settings.json, "Print a line of JSON for each plan");
  return command_line.run(argc, argv, [&] {
    launch(settings.cluster.launch_options(), [&](Group& world) { compare(settings, world); });
  });
}
