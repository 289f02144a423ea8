// Trains a softmax head of 22,000 classes, as many as all of ImageNet has. Each worker holds its
// share of the classes: their weights, their momentum and their logits. The features are made up:
// each class has a random pattern, and a sample is that pattern under three times as much noise.

#include <algorithm>
#include <array>
#include <iomanip>
#include <iostream>

#include <dlpar/dlpar.hpp>

#include "parallelism.hpp"

using namespace dlpar;

namespace {

struct Settings {
  Cluster cluster;
  Index classes = 22'000;
  Index features = 2048;
  Index batch = 256;
  Index epochs = 1;
  bool json = false;
};

/// Made when they are read.
struct NoisyPatterns {
  Index count;
  Index classes;
  Index features;
  Random noise;

  Index size() const { return count; }
  Shape input_shape() const { return {features}; }
  static Shape target_shape() { return {}; }
  void read_input(Index sample, std::span<float> input) const {
    const Random pattern(sample % classes);
    const Random own = noise.fork(sample);
    for (Index i = 0; i < features; ++i) input[i] = pattern.uniform(i) + 3 * own.uniform(i) - 2;
  }
  void read_target(Index sample, std::span<Index> label) const { label[0] = sample % classes; }
};

void train(const Settings& settings, Group& world) {
  const auto net = Sequential{Input{settings.features}, Linear{settings.classes}};
  auto trainer = make_trainer<Cpu<float>>(settings.cluster.with_policy(ModelParallel{}), world, net,
                                          SoftmaxCrossEntropy{}, Sgd{.lr = 0.3, .momentum = 0.9},
                                          settings.cluster.trainer_options<Cpu<float>>());
  const NoisyPatterns seen{2 * settings.classes, settings.classes, settings.features, Random(1)};
  const NoisyPatterns unseen{std::min<Index>(settings.classes, 2000), settings.classes,
                             settings.features, Random(2)};
  const Progress training =
      trainer.fit(seen, {.epochs = settings.epochs, .batch = settings.batch}, ProgressBar{});
  const Metrics test = trainer.evaluate(unseen, {.batch = settings.batch});

  std::array peak{peak_rss_mb()};
  Automatic::all_reduce(world, peak, [](Index a, Index b) { return std::max(a, b); });
  if (world.rank() != 0) return;
  if (settings.json) {
    return print_json({{"top_1", test.accuracy()},
                       {"top_5", test.top_k_accuracy()},
                       {"samples_per_second", training.samples_per_second()},
                       {"peak_rss_mb", peak[0]}});
  }
  std::cout << std::fixed << std::setprecision(1) << "top-1 " << 100 * test.accuracy()
            << " %, top-5 " << 100 * test.top_k_accuracy() << " %; the largest process peaked at "
            << peak[0] << " MB\n";
}

}  // namespace

int main(int argc, char** argv) {
  constexpr Index million = 1'000'000;
  Settings settings;
  CommandLine command_line("Trains a very wide softmax layer, split by classes.");
  settings.cluster.add_to(command_line);
  command_line.count("--classes", settings.classes, 1, 100 * million, "Outputs of the layer");
  command_line.count("--features", settings.features, 1, million, "Its inputs");
  command_line.count("--batch", settings.batch, 1, million, "Samples a step, of all workers");
  command_line.count("--epochs", settings.epochs, 0, million,
                     "Passes over two samples of each class");
  command_line.flag("--json", settings.json, "Print the result as one line of JSON");
  return command_line.run(argc, argv, [&] {
    launch(settings.cluster.launch_options(), [&](Group& world) { train(settings, world); });
  });
}
