// How much of a data-parallel AlexNet step is saved by sending gradients during the backward pass.
// No more can be saved than the shorter of the two takes alone. The five timings take turns.

#include <iomanip>
#include <iostream>
#include <vector>

#include "networks.hpp"
#include "parallelism.hpp"
#include "timing.hpp"

using namespace dlpar;

namespace {

/// Sends nothing, so that a step is all computation.
struct Silent : Policy<Silent> {
  static constexpr std::string_view name = "silent";
  static void run(Group& /*group*/, const AllReduce& /*call*/) {}
};

struct Settings {
  Parallelism parallelism{{}, "data"};
  Index batch = 64;
  Index rounds = 7;
  bool json = false;
};

void measure(const Settings& settings, Group& world) {
  constexpr const auto& network = networks::alexnet;
  const auto images =
      Tensor<float>::uniform(network.input_shape().batched(settings.batch), Random(1));
  const Tensor<Index> labels({settings.batch});
  const Batch batch{images, labels};
  const auto trainer_with = [&](const AnyPlan& plan, Overlap overlap) {
    auto options = settings.parallelism.trainer_options<Cpu<float>>();
    options.communication.overlap = overlap;
    return make_trainer<Cpu<float>>(plan, world, network, SoftmaxCrossEntropy{},
                                    Sgd{.lr = 1e-5, .momentum = 0.9}, options);
  };
  const AnyPlan plan = settings.parallelism.make_plan();
  auto overlapped = trainer_with(plan, Overlap::on);
  auto in_turn = trainer_with(plan, Overlap::off);
  auto alone = trainer_with(DataParallel<Silent>{}, Overlap::off);
  Tensor<float> gradients({network.parameter_count()});

  std::vector<double> with, without, computing, forward, sending;
  for (Index round = -1; round < settings.rounds; ++round) {
    const auto time = [&](std::vector<double>& record, FunctionRef<void()> work) {
      world.barrier();
      const double seconds = seconds_of([&] { work(), world.barrier(); });
      if (round >= 0) record.push_back(seconds);
    };
    time(with, [&] { overlapped.step(batch); });
    time(without, [&] { in_turn.step(batch); });
    time(computing, [&] { alone.step(batch); });
    time(forward, [&] { alone.evaluate(batch, {.batch = settings.batch}); });
    time(sending, [&] {
      plan.communicator().execute(world, AllReduce{Buffer::of(gradients), Reduction::sum<float>()});
    });
  }
  if (world.rank() != 0) return;

  const double backward = median(computing) - median(forward);  // with the update
  const double saved = median(without) - median(with);
  const double share = saved / std::min(backward, median(sending));
  if (settings.json) {
    return print_json({{"step_with_overlap", median(with)},
                       {"step_without", median(without)},
                       {"backward", backward},
                       {"communication", median(sending)},
                       {"share_saved", share}});
  }
  std::cout << std::fixed << std::setprecision(3) << "a step takes " << median(without)
            << " s, and " << median(with) << " s with overlap; the backward pass alone " << backward
            << " s, the gradients alone " << median(sending)
            << " s; saved: " << std::setprecision(0) << 100 * share << " % of the shorter\n";
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CommandLine command_line("Times AlexNet steps with and without overlap. Start it with mpirun.");
  settings.parallelism.add_to(command_line);
  command_line.count("--batch", settings.batch, 1, 100'000, "Images a step, of all workers");
  command_line.count("--rounds", settings.rounds, 1, 1000, "Turns of each; medians are shown");
  command_line.flag("--json", settings.json, "Print the result as one line of JSON, in seconds");
  return command_line.run(argc, argv, [&] {
    launch(settings.parallelism.launch_options(), [&](Group& world) {
      if (world.size() == 1) throw Error("start this with mpirun -n 2 or more");
      measure(settings, world);
    });
  });
}
