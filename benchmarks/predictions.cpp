// Calibrates, and then times the set-ups that it is given beside what the performance model says of
// them. predictions.py has the set-ups, and starts this.

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

#include <dlpar/perf.hpp>
#include <dlpar/perf/link_timer.hpp>

#include "networks.hpp"
#include "parallelism.hpp"
#include "timing.hpp"

using namespace dlpar;
using B = Cpu<float>;

namespace {

/// A line such as "fashion 128 hybrid ring".
struct SetUp {
  std::string net;
  Index batch = 0;
  Parallelism flags;
  double seconds = std::numeric_limits<double>::infinity();
  perf::Prediction predicted = {.step_seconds = seconds};
  Index sent_bytes = 0;
  Index memory_bytes = 0;
};

std::vector<SetUp> read_set_ups(const std::string& path, const Cluster& cluster) {
  std::ifstream file(path);
  if (!file) throw Error("cannot read " + path);
  std::vector<SetUp> all;
  for (std::string line; std::getline(file, line);) {
    SetUp& added = all.emplace_back(SetUp{.net = {}, .flags = {cluster}});
    std::istringstream words(line);
    if (!(words >> added.net >> added.batch >> added.flags.plan >> added.flags.comm))
      throw Error("this is no set-up: " + line);
  }
  return all;
}

template <class Use>
void with_network(const std::string& name, Use use) {
  if (name == "fashion") return use(networks::fashion);
  if (name == "mlp") return use(networks::mlp);
  if (name == "alexnet") return use(networks::alexnet);
  if (name == "resnet18") return use(networks::resnet18);
  throw Error("there is no network " + name);
}

/// Keeps the median of a round if it is the best so far.
void time_round(Group& world, Trainer<B>& trainer, SetUp& set_up) {
  const auto images =
      Tensor<float>::uniform(trainer.input_shape().batched(set_up.batch), Random(1));
  const Tensor<Index> labels({set_up.batch});
  const auto step = [&] { trainer.step(Batch{images, labels}); };
  std::array first{seconds_of(step)};
  detail::take_greatest(world, first);
  constexpr double seconds_for_a_round = 0.5;
  std::vector<double> seconds(std::clamp(static_cast<int>(seconds_for_a_round / first[0]), 2, 30));
  const Index before = world.sent().bytes;
  for (double& elapsed : seconds) elapsed = seconds_of(step);
  std::array sent{static_cast<double>(world.sent().bytes - before)};
  detail::take_greatest(world, sent);
  set_up.seconds = std::min(set_up.seconds, median(seconds));
  set_up.sent_bytes = static_cast<Index>(sent[0]) / std::ssize(seconds);
  set_up.memory_bytes = trainer.memory_bytes();
}

/// Likewise.
void predict(SetUp& set_up, const perf::Network& network, const perf::Machine& machine,
             int workers) {
  const perf::Prediction step = perf::predict_step(network, set_up.flags.make_plan(), machine,
                                                   {.batch = set_up.batch, .workers = workers});
  if (step.step_seconds < set_up.predicted.step_seconds) set_up.predicted = step;
}

void report(const SetUp& set_up) {
  const perf::Prediction& step = set_up.predicted;
  print_json({{"seconds", set_up.seconds},
              {"predicted_seconds", step.step_seconds},
              {"predicted_compute_seconds", step.compute_seconds},
              {"predicted_communication_seconds", step.communication_seconds},
              {"bytes", set_up.sent_bytes},
              {"predicted_bytes", static_cast<Index>(step.sent_bytes)},
              {"memory", set_up.memory_bytes},
              {"predicted_memory", static_cast<Index>(step.memory_bytes)}});
}

}  // namespace

int main(int argc, char** argv) {
  Cluster cluster;
  std::string path;
  Index rounds = 3;
  CommandLine command_line("Times set-ups beside the performance model's predictions.");
  cluster.add_worker_flags(command_line);
  command_line.path("--set-ups", path, "Lines of network, batch, plan and policy");
  command_line.count("--rounds", rounds, 1, 1000, "The best counts");
  return command_line.run(argc, argv, [&] {
    launch(cluster.launch_options(), [&](Group& world) {
      const TrainerOptions<B> options = cluster.trainer_options<B>();
      std::vector<SetUp> set_ups = read_set_ups(path, cluster);
      // The two take turns, so that a host that is busy for a while slows both.
      for (Index round = 0; round < rounds; ++round) {
        const perf::Machine machine = perf::calibrate<B>(world, {options.backend, 1});
        for (SetUp& set_up : set_ups) {
          with_network(set_up.net, [&](const auto& network) {
            auto trainer =
                make_trainer<B>(set_up.flags.make_plan(), world, network, SoftmaxCrossEntropy{},
                                Sgd{.lr = 1e-4, .momentum = 0.9, .weight_decay = 5e-4}, options);
            time_round(world, trainer, set_up);
            predict(set_up, network, machine, world.size());
          });
        }
      }
      for (const SetUp& set_up : set_ups) {
        if (world.rank() == 0) report(set_up);
      }
    });
  });
}
