// A short training run in double, and all that can be seen of it afterwards.
#pragma once

#include <mutex>
#include <vector>

#include "support/training.hpp"
#include "support/worlds.hpp"

namespace dlpar::test {

using Layers = detail::GraphBuilder<Cpu<double>>;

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

  template <Backend B>
  struct Scaling final : Stage<B> {
    using T = typename B::Scalar;

    explicit Scaling(const StageSetup<B>& setup)
        : backend(setup.backend), factor(setup.parameters[0]) {}
    void forward(const Pass<B>& pass) override {
      backend.for_each(std::ssize(pass.output), Times{factor.values, pass.input, pass.output});
    }
    void backward(const Pass<B>& pass) override {
      backend.reduce_rows(std::ssize(pass.input), Product{pass.input, pass.output_gradient},
                          detail::Sum{}, T{}, factor.gradient);
      backend.for_each(std::ssize(pass.input_gradient),
                       Times{factor.values, pass.output_gradient, pass.input_gradient});
    }

    struct Times {
      ConstValues<B> factor;
      ConstValues<B> from;
      Values<B> to;
      DLPAR_HOST_DEVICE void operator()(Index i) const { to[i] = factor[0] * from[i]; }
    };
    struct Product {
      ConstValues<B> x;
      ConstValues<B> dy;
      DLPAR_HOST_DEVICE T operator()(Index /*row*/, Index i) const { return x[i] * dy[i]; }
    };

    B& backend;
    const Parameter<B>& factor;
  };

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<Scaling<B>>(setup);
  }
};

/// Minus the label's logit, whose gradient does not depend on the output.
struct OutputOfLabel : detail::ClassNumberLoss {
  template <class Z>
  DLPAR_HOST_DEVICE static double term(const Z& /*z*/, Index /*n*/, Index /*c*/) {
    return 0;
  }
  template <class Z>
  DLPAR_HOST_DEVICE static double probability(const Z& /*z*/, Index /*n*/, Index /*c*/) {
    return 0;
  }
  template <class Z>
  DLPAR_HOST_DEVICE static double loss(const Z& z, Index n) {
    return -z.of_label[n];
  }

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, Index>& pass) const {
    detail::Logits<B>(backend, pass).template evaluate<OutputOfLabel>(backend, pass);
  }
};

enum class Optimizer : std::uint8_t { sgd, adamw, lars };

template <Backend B>
struct BasicRun {
  detail::GraphBuilder<B> layers;
  Index samples = 10;
  Index batch = 4;
  typename B::Options backend = {};
  CommunicationOptions communication = {};
  GradientOptions gradients = {};
  Optimizer optimizer = Optimizer::sgd;
  bool logistic = false;
  bool watches_steps = true;  ///< Whose losses differ between asynchronous workers.
  ParameterOptions parameters = {};
  double label_smoothing = 0;
  MemoryOptions memory = {};
  bool reproducible = false;
  Outcome (*script)(const BasicRun&, Group&, const AnyPlan&) = nullptr;  ///< In place of `in`'s.

  TrainerOptions<B> trainer_options() const {
    return {3,          backend, communication, gradients,   2, std::nullopt,
            parameters, {},      memory,        reproducible};
  }

  Trainer<B> make(Group& world, const AnyPlan& plan) const {
    const auto with = [&](const auto& rule) -> Trainer<B> {
      const TrainerOptions<B> options = trainer_options();
      if (logistic && layers.output_shape().rank() == 1)
        return {plan, world, layers, IndependentLogistic{}, rule, options};
      return {plan, world, layers, SoftmaxCrossEntropy{label_smoothing}, rule, options};
    };
    // With a tiny eps, Adam would magnify the rounding of a gradient that should be zero.
    if (optimizer == Optimizer::adamw) return with(AdamW{.lr = 0.01, .eps = 1e-4});
    if (optimizer == Optimizer::lars)
      return with(Lars{.lr = 0.1, .weight_decay = 1e-2, .trust = 0.1, .adapts_biases = false});
    return with(Sgd{logistic ? 0.02 : 0.1, 0.9, 1e-2, true});
  }

  /// Also checks that all workers end with the same bits.
  Outcome in(Group& world, const AnyPlan& plan) const {
    if (script != nullptr) return script(*this, world, plan);
    const auto data = random_samples(layers, samples);
    Outcome outcome;
    auto trainer = make(world, plan);
    trainer.fit(data, {.epochs = 2, .batch = batch, .schedule = CosineDecay{}},
                OnStep{[&](const Progress& now) {
                  if (watches_steps) outcome.losses.push_back(now.last_step.loss());
                }});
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
    BasicRun plain = *this;
    const auto measures = [](const LayerInfo& layer) { return layer.has(Change::by_forward_pass); };
    if (std::none_of(layers.layers().begin(), layers.layers().end(), measures))
      plain.gradients.micro_batches = 1;
    plain.memory = {};
    plain.reproducible = false;
    plain.backend = {1, ConvolutionAlgorithm::direct, Isa::portable};
    Outcome outcome;
    on_one_worker([&](Group& world) { outcome = plain.in(world, DataParallel<>{}); });
    return outcome;
  }
};

using Run = BasicRun<Cpu<double>>;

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
inline constexpr auto small_resnet = Sequential{Input{2, 8, 7},
    Conv2d{.channels = 5, .kernel = 3, .bias = false}, BatchNorm{.group = 2}, ReLU{},
    Named{"body", models::ResNetStage{.blocks = 2, .width = 6, .stride = 2}},
    GlobalAvgPool{}, Named{"fc", Linear{5}}};
// clang-format on

}  // namespace dlpar::test
