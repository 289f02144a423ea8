// A short training run in double, and all that can be seen of it afterwards.
#pragma once

#include <mutex>
#include <vector>

#include "support/training.hpp"
#include "support/worlds.hpp"

namespace dlpar::test {

using Layers = detail::LayerList<Cpu<double>>;

struct Outcome {
  std::vector<double> weights;
  std::vector<double> velocities;
  std::vector<double> losses;
  Tensor<double> predictions;
  double accuracy = 0;

  bool operator==(const Outcome&) const = default;
};

/// Collective.
inline void check_same_on_all_ranks(Group& world, std::span<const double> own) {
  std::vector<double> first(own.begin(), own.end());
  Tree::broadcast(world, first);
  CHECK(std::equal(own.begin(), own.end(), first.begin()));
}

struct Run {
  Layers layers;
  Index samples = 10;
  Index batch = 4;
  CpuOptions backend = {};
  CommunicationOptions communication = {};

  /// Also checks that all workers end with the same bits.
  Outcome in(Group& world, const AnyPlan& plan) const {
    const auto data = random_samples(layers.input_shape(), layers.output_shape()[0], samples);
    Outcome outcome;
    Trainer<Cpu<double>> trainer(plan, world, layers, SoftmaxCrossEntropy{},
                                 Sgd{0.1, 0.9, 1e-2, true}, {3, backend, communication});
    trainer.fit(
        data, {.epochs = 2, .batch = batch, .schedule = CosineDecay{}},
        OnStep{[&](const Progress& now) { outcome.losses.push_back(now.last_step.loss()); }});
    const Metrics metrics = trainer.evaluate(data, {.batch = 3});
    outcome.losses.push_back(metrics.loss());
    outcome.accuracy = metrics.accuracy();
    outcome.predictions = trainer.predict(data, {.batch = 7});
    outcome.weights = all_weights(trainer);
    for (const ParameterInfo& info : trainer.parameters().list()) {
      for (const double v : trainer.parameters().optimizer_state(info.name)) {
        outcome.velocities.push_back(v);
      }
    }
    check_same_on_all_ranks(world, outcome.weights);
    check_same_on_all_ranks(world, outcome.velocities);
    check_same_on_all_ranks(world, outcome.losses);
    check_same_on_all_ranks(world, outcome.predictions);
    return outcome;
  }

  Outcome on(int workers, const AnyPlan& plan) const {
    Outcome outcome;
    std::once_flag kept;
    launch_at_least(workers, [&](Group& world) {
      const Outcome own = in(world, plan);
      std::call_once(kept, [&] { outcome = own; });
    });
    return outcome;
  }

  /// On one worker, with nothing but the plain algorithms.
  Outcome alone() const {
    Run plain = *this;
    plain.backend = {1, ConvolutionAlgorithm::direct, Isa::portable};
    Outcome outcome;
    on_one_worker([&](Group& world) { outcome = plain.in(world, DataParallel<>{}); });
    return outcome;
  }
};

inline void check_equal(const Outcome& actual, const Outcome& expected) {
  CHECK(relative_error(actual.weights, expected.weights) < 1e-10);
  CHECK(relative_error(actual.velocities, expected.velocities) < 1e-10);
  CHECK(relative_error(actual.losses, expected.losses) < 1e-10);
  CHECK(relative_error(actual.predictions, expected.predictions) < 1e-10);
  CHECK(actual.accuracy == expected.accuracy);
}

// clang-format off
inline constexpr auto cnn = Sequential{Input{2, 10, 9},
    Conv2d{.channels = 5, .kernel = 3, .padding = 1}, ReLU{}, MaxPool2d{2}, Dropout{0.2},
    Conv2d{.channels = 18, .kernel = 3, .padding = 1}, ReLU{}, AvgPool2d{2, 1}, Flatten{},
    Dropout{0.1}, Linear{37}, ReLU{}, Dropout{0.5}, Linear{5}};
// clang-format on

}  // namespace dlpar::test
