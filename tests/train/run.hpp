// A short training run in double, and all that can be seen of it afterwards.
#pragma once

#include <mutex>
#include <numeric>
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
  double top_k_accuracy = 0;

  bool operator==(const Outcome&) const = default;
};

/// Collective.
inline void check_same_on_all_ranks(Group& world, std::span<const double> own) {
  std::vector<double> first(own.begin(), own.end());
  Tree::broadcast(world, first);
  CHECK(std::equal(own.begin(), own.end(), first.begin()));
}

/// Multiplies by a weight of its own: a layer with a parameter that cannot be split.
struct Scale {
  static constexpr std::string_view name = "Scale";

  static constexpr Shape output_shape(const Shape& input) { return input; }
  static std::vector<ParameterSpec> parameters(const Shape& /*input*/) {
    return {{"factor", {1}, 1}};
  }

  struct Scaling final : Stage<Cpu<double>> {
    explicit Scaling(const Parameter<Cpu<double>>& parameter) : factor(parameter) {}
    void forward(const Pass<Cpu<double>>& pass) override {
      for (Index i = 0; i < std::ssize(pass.input); ++i)
        pass.output[i] = factor.values[0] * pass.input[i];
    }
    void backward(const Pass<Cpu<double>>& pass) override {
      factor.gradient[0] = std::inner_product(pass.input.begin(), pass.input.end(),
                                              pass.output_gradient.begin(), 0.0);
      for (Index i = 0; i < std::ssize(pass.input_gradient); ++i)
        pass.input_gradient[i] = factor.values[0] * pass.output_gradient[i];
    }
    const Parameter<Cpu<double>>& factor;
  };

  static std::unique_ptr<Stage<Cpu<double>>> make_stage(const StageSetup<Cpu<double>>& setup) {
    return std::make_unique<Scaling>(setup.parameters[0]);
  }
};

enum class Optimizer : std::uint8_t { sgd, adamw, lars };

struct Run {
  Layers layers;
  Index samples = 10;
  Index batch = 4;
  CpuOptions backend = {};
  CommunicationOptions communication = {};
  GradientOptions gradients = {};
  Optimizer optimizer = Optimizer::sgd;
  bool logistic = false;

  Trainer<Cpu<double>> make(Group& world, const AnyPlan& plan) const {
    const auto with = [&](const auto& rule) -> Trainer<Cpu<double>> {
      const TrainerOptions<Cpu<double>> options{3, backend, communication, gradients, 2};
      if (logistic) return {plan, world, layers, IndependentLogistic{}, rule, options};
      return {plan, world, layers, SoftmaxCrossEntropy{}, rule, options};
    };
    // With a tiny eps, Adam would magnify the rounding of a gradient that should be zero.
    if (optimizer == Optimizer::adamw) return with(AdamW{.lr = 0.01, .eps = 1e-4});
    if (optimizer == Optimizer::lars)
      return with(Lars{.lr = 0.1, .weight_decay = 1e-2, .trust = 0.1, .adapts_biases = false});
    return with(Sgd{logistic ? 0.02 : 0.1, 0.9, 1e-2, true});
  }

  /// Also checks that all workers end with the same bits.
  Outcome in(Group& world, const AnyPlan& plan) const {
    const auto data = random_samples(layers.input_shape(), layers.output_shape()[0], samples);
    Outcome outcome;
    auto trainer = make(world, plan);
    trainer.fit(
        data, {.epochs = 2, .batch = batch, .schedule = CosineDecay{}},
        OnStep{[&](const Progress& now) { outcome.losses.push_back(now.last_step.loss()); }});
    const Metrics metrics = trainer.evaluate(data, {.batch = 3});
    outcome.losses.push_back(metrics.loss());
    outcome.accuracy = metrics.accuracy();
    outcome.top_k_accuracy = metrics.top_k_accuracy();
    if (trainer.gradient_norm()) outcome.losses.push_back(*trainer.gradient_norm());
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
    plain.gradients.micro_batches = 1;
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
  CHECK(actual.top_k_accuracy == expected.top_k_accuracy);
}

// clang-format off
inline constexpr auto cnn = Sequential{Input{2, 10, 9},
    Conv2d{.channels = 5, .kernel = 3, .padding = 1}, ReLU{}, MaxPool2d{2}, Dropout{0.2},
    Conv2d{.channels = 18, .kernel = 3, .padding = 1}, ReLU{}, AvgPool2d{2, 1}, Flatten{},
    Dropout{0.1}, Linear{37}, ReLU{}, Dropout{0.5}, Linear{5}};
// clang-format on

}  // namespace dlpar::test
