// Compares a layer's backward pass with central differences of its forward pass, in `double`.
//
// The layer runs in a real trainer, between a source whose parameter is the input and a loss that
// is a fixed random projection, so that every gradient is the gradient of a parameter.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/comm/launch.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/data/shuffle.hpp>
#include <dlpar/nn/losses/element_losses.hpp>
#include <dlpar/train/trainer.hpp>

namespace dlpar {

struct GradientCheckOptions {
  Index batch = 3;
  Index probes = 64;  ///< Elements tried in each tensor; all, if it has no more.
  double step = 1e-6;
  double tolerance = 1e-6;
  std::uint64_t seed = 0;
  CpuOptions backend = {};
};

struct GradientCheck {
  bool passed = true;
  /// |analytic - numeric| / max(1, |numeric|), at its largest.
  double error = 0;
  /// Where that was, and both values.
  std::string worst = {};

  explicit operator bool() const { return passed; }
};

namespace detail {

/// Ignores its input and gives out its parameter, one row for each sample.
struct ProbeSource {
  static constexpr std::string_view name = "input";
  Shape sample;
  Index batch = 0;

  Shape output_shape(const Shape& /*input*/) const { return sample; }
  std::vector<ParameterSpec> parameters(const Shape& /*input*/) const {
    return {{"values", {batch, sample.elements()}, 1}};
  }

  template <Backend B>
  struct Emit final : Stage<B> {
    explicit Emit(const Parameter<B>& source) : parameter(source) {}
    void forward(const Pass<B>& pass) override {
      std::copy(parameter.values.begin(), parameter.values.end(), pass.output.begin());
    }
    void backward(const Pass<B>& pass) override {
      std::copy(pass.output_gradient.begin(), pass.output_gradient.end(),
                parameter.gradient.begin());
    }
    const Parameter<B>& parameter;
  };

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<Emit<B>>(setup.parameters[0]);
  }
};

/// Leaves the weights alone, and keeps the gradient as its state.
struct GradientRecorder {
  static constexpr int state_count() { return 1; }

  template <Backend B>
  void update(B& backend, const Update<B>& piece) const {
    backend.for_each(std::ssize(piece.gradient),
                     [to = piece.state[0], from = piece.gradient](Index i) { to[i] = from[i]; });
  }
};

/// A template only so that programs that never check do not compile a trainer in `double`.
template <Backend B>
class GradientChecker {
 public:
  /// The first of `layers` is a `ProbeSource`, unless they take integers.
  GradientChecker(const GraphBuilder<B>& layers, const GradientCheckOptions& options)
      : layers_(layers),
        options_(options),
        inputs_(layers.input_shape().batched(options.batch)),
        projection_(Tensor<double>::uniform(layers.output_shape().batched(options.batch),
                                            Random(options.seed).fork(-1))) {
    Index least = Shape::max_elements;
    for (const IntegerRun& run : layers.integer_inputs()) least = std::min(least, run.bound);
    const Index width = layers.input_shape().elements();
    if (!layers.integer_inputs().empty())
      inputs_ = Tensor<double>::uniform(inputs_.shape(), Random(options.seed).fork(-3));
    for (const IntegerRun& run : layers.integer_inputs()) {
      for (Index i = 0; i < inputs_.size(); ++i) {
        if (i % width >= run.elements.begin && i % width < run.elements.end)
          inputs_.data()[i] = static_cast<double>(Random(options.seed).fork(-2).below(least, i));
      }
    }
  }

  GradientCheck run(Group& group) const {
    Trainer<B, double> analytic = make(group);
    analytic.step(Batch{inputs_, projection_});

    GradientCheck result;
    for (const ParameterInfo& info : analytic.parameters().list()) {
      if (!info.trained) continue;
      const Tensor<double> gradient = analytic.parameters().optimizer_state(info.name);
      Tensor<double> values = analytic.parameters().get(info.name);
      std::vector<Index> elements(values.size());
      draw_permutation(elements, Random(options_.seed));
      elements.resize(std::min(values.size(), options_.probes));
      for (const Index i : elements) {
        const double numeric = (loss_with(group, info.name, values, i, options_.step) -
                                loss_with(group, info.name, values, i, -options_.step)) /
                               (2 * options_.step);
        record(result, info.name, i, gradient.data()[i], numeric);
      }
    }
    result.passed = result.error <= options_.tolerance;
    return result;
  }

 private:
  Trainer<B, double> make(Group& group) const {
    return {DataParallel<>{},
            group,
            layers_,
            Projection{},
            GradientRecorder{},
            {options_.seed, options_.backend}};
  }

  /// In a new trainer, so that a layer's random numbers are those of the first step each time.
  double loss_with(Group& group, const std::string& name, Tensor<double>& values, Index element,
                   double change) const {
    Trainer<B, double> trainer = make(group);
    double& value = values.data()[element];
    const double original = std::exchange(value, value + change);
    trainer.parameters().set(name, values);
    value = original;
    return trainer.step(Batch{inputs_, projection_}).loss();
  }

  static void record(GradientCheck& result, const std::string& name, Index element, double analytic,
                     double numeric) {
    double error = std::abs(analytic - numeric) / std::max(1.0, std::abs(numeric));
    if (is_nan(error)) error = infinite<double>();
    if (error <= result.error) return;
    result.error = error;
    result.worst = text(name == "input.values" ? "input" : name, ", element ", element,
                        ": backward gives ", analytic, ", differences give ", numeric);
  }

  const GraphBuilder<B>& layers_;
  GradientCheckOptions options_;
  Tensor<double> inputs_;
  Tensor<double> projection_;
};

}  // namespace detail

/// Checks the gradients of every parameter and, unless it is integers, of the input, on random
/// values.
template <Backend B = Cpu<double>, LayerOrBlock... Parts>
  requires std::same_as<B, Cpu<double>>
GradientCheck check_gradients(const Sequential<Parts...>& network,
                              const GradientCheckOptions& options = {}) {
  if (options.batch < 1 || options.probes < 1 || !(options.step > 0)) {
    throw Error("check_gradients: batch, probes and step must be positive");
  }
  detail::GraphBuilder<B> layers(network);
  if (layers.integer_inputs().empty()) {
    layers = detail::GraphBuilder<B>(Shape{1});
    layers.add("input", detail::ProbeSource{network.input_shape(), options.batch});
    layers.add(PartName{}, network);
  }
  layers.forget_output_names();
  GradientCheck result;
  launch({.workers = 1, .across_processes = false},
         [&](Group& world) { result = detail::GradientChecker(layers, options).run(world); });
  return result;
}

/// The same for one layer or block, on samples of shape `input`.
template <LayerOrBlock L>
GradientCheck check_layer(const L& layer, const Shape& input,
                          const GradientCheckOptions& options = {}) {
  return check_gradients(Sequential{Input::channels_first(input), layer}, options);
}

}  // namespace dlpar
