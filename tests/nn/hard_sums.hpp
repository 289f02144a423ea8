// Inputs on which a running sum in `float` goes wrong, and a back end's results on them against the
// CPU's in `double`. Random inputs about 0 hide such errors.
#pragma once

#include <functional>
#include <list>
#include <numbers>
#include <vector>

#include "support/training.hpp"

namespace dlpar::test {

/// The value at each place of a channels-last batch.
using Pattern = std::function<float(Index)>;

inline Pattern noise(float mean, float deviation, std::uint64_t seed = 1) {
  return [=](Index i) {
    return mean + deviation * std::numbers::sqrt3_v<float> * (2 * Random(seed).uniform(i) - 1);
  };
}

/// White with 1 % of ink, as a padded convolution leaves it: the first pixel is darker.
inline Pattern page(Index channels) {
  return [=](Index i) {
    return i < channels ? 0.4F : Random(2).uniform(i / channels) < 0.01F ? 0.0F : 0.9F;
  };
}

inline Pattern with_corner(float corner, Index channels, const Pattern& rest) {
  return [=](Index i) { return i < channels ? corner : rest(i); };
}

struct LayerResults {
  std::vector<double> output;
  std::vector<double> input_gradient;
  std::vector<std::vector<double>> parameters;  ///< Gradients, or else running statistics.
};

/// Both passes of a layer's stage. Its weights are their `initial` values.
template <Backend B, Layer L>
LayerResults run_layer(const L& layer, const Shape& input, Index samples, const Pattern& x,
                       const Pattern& dy, const typename B::Options& options = {}) {
  using T = typename B::Scalar;
  B backend(options, 0);
  std::list<typename B::template Array<T>> arrays;
  const auto make = [&](Index size, const Pattern& pattern = noise(0, 0)) {
    const Values<B> values = arrays.emplace_back(backend.template allocate<T>(size)).span();
    backend.write(values, [&](std::span<T> host) {
      for (Index i = 0; i < size; ++i) host[i] = pattern(i);
    });
    return values;
  };
  const auto read = [&](ConstValues<B> values) {
    std::vector<double> copy;
    backend.read(values, [&](std::span<const T> host) { copy.assign(host.begin(), host.end()); });
    return copy;
  };

  std::vector<Parameter<B>> parameters;
  for (const ParameterSpec& spec : detail::parameters_of(layer, input)) {
    const Index size = B::layout(spec.role, spec.shape, spec.groups).size();
    const Values<B> values = make(size, noise(static_cast<float>(spec.initial), 0));
    const bool tracked = spec.change == Change::by_forward_pass;
    parameters.push_back(
        {values, make(tracked ? 0 : size), nullptr, tracked ? values : Values<B>{}});
  }
  const Shape output = layer.output_shape(input);
  const auto stage = layer.make_stage(StageSetup<B>{
      backend, input, {0, input[0]}, {0, output[0]}, parameters, {}, false, [](Values<B>) {}});
  Pass<B> pass;
  pass.workload = {Mode::training, samples, samples};
  const Needs needs = stage->prepare(pass.workload);
  pass.samples = samples;
  pass.input = make(samples * input.elements(), x);
  pass.output = make(samples * output.elements());
  pass.saved = make(needs.saved);
  pass.scratch = make(needs.forward_scratch);
  stage->forward(pass);
  pass.scratch = make(needs.backward_scratch);
  pass.output_gradient = make(samples * output.elements(), dy);
  pass.input_gradient = make(samples * input.elements());
  stage->backward(pass);

  LayerResults results{read(pass.output), read(pass.input_gradient), {}};
  for (const Parameter<B>& own : parameters)
    results.parameters.push_back(read(own.statistic.empty() ? own.gradient : own.statistic));
  return results;
}

/// Relative to `double`.
struct LayerErrors {
  double output;
  double input_gradient;
  std::vector<double> parameters;
};

template <Backend B, Layer L>
LayerErrors errors_of(const L& layer, const Shape& input, Index samples, const Pattern& x,
                      const Pattern& dy = noise(0.3F, 1, 3)) {
  const LayerResults actual = run_layer<B>(layer, input, samples, x, dy);
  const LayerResults exact = run_layer<Cpu<double>>(layer, input, samples, x, dy);
  LayerErrors errors{relative_error(actual.output, exact.output),
                     relative_error(actual.input_gradient, exact.input_gradient),
                     {}};
  for (std::size_t i = 0; i < exact.parameters.size(); ++i)
    errors.parameters.push_back(relative_error(actual.parameters[i], exact.parameters[i]));
  return errors;
}

inline constexpr double few_roundings = 5e-7;

template <Backend B>
void check_sums_of_layers() {
  const Shape image{1, 512, 512};
  const Pattern grey = with_corner(0, 1, noise(0.8F, 0.02F));
  for (const Pattern& x : {page(1), grey, with_corner(1e4, 1, noise(0, 1))}) {
    const LayerErrors norm = errors_of<B>(BatchNorm{.momentum = 1}, image, 1, x);
    CHECK(norm.output < 2e-6);
    CHECK(norm.input_gradient < few_roundings);
    CHECK(norm.parameters[1] < few_roundings);  // the bias
    CHECK(norm.parameters[3] < few_roundings);  // the variance
  }
  const LayerErrors flat = errors_of<B>(BatchNorm{.momentum = 1}, {2}, 50'000, noise(1e4, 1));
  CHECK(flat.parameters[2] < 5e-8);
  CHECK(flat.parameters[3] < few_roundings);

  // The nearest float to a mean of 1e4 may be 5e-4 away.
  CHECK(errors_of<B>(LayerNorm{}, {2000}, 16, noise(1e4, 1)).output < 5e-4);
  const LayerErrors wide = errors_of<B>(LayerNorm{}, {100'000}, 1, page(1));
  CHECK(wide.output < few_roundings);
  CHECK(wide.input_gradient < few_roundings);
  const Pattern steady = noise(0.1F, 0);
  CHECK(errors_of<B>(LayerNorm{}, {2, 256, 256}, 1, grey, steady).parameters[1] < few_roundings);

  CHECK(errors_of<B>(GlobalAvgPool{}, image, 1, page(1)).output < few_roundings);
  CHECK(errors_of<B>(AvgPool2d{512}, image, 1, page(1)).output < few_roundings);
  CHECK(errors_of<B>(AvgPool2d{64, 32, 8}, {17, 80, 80}, 1, page(17)).output < few_roundings);
  CHECK(errors_of<B>(LocalResponseNorm{}, {8, 4, 4}, 1, noise(1e16F, 1e15F)).output <
        few_roundings);

  const Shape smaller{1, 256, 256};
  CHECK(errors_of<B>(Conv2d{1, 3, 1, 1}, smaller, 1, grey, steady).parameters[1] < few_roundings);
  CHECK(errors_of<B>(Conv2d{2, 1}, {1, 256, 4}, 32, grey, steady).parameters[1] < few_roundings);
  CHECK(errors_of<B>(Linear{2}, {1}, 20'000, grey, steady).parameters[1] < few_roundings);
}

template <Backend B>
void check_sums_of_losses() {
  constexpr Index width = 200'000;
  Tensor<float> outputs({1, width});
  for (Index i = 0; i < width; ++i) outputs(0, i) = i == 0 ? 3 : 0.1F;
  const auto error_of = [&](const auto& loss, const auto& targets) {
    std::array<double, 2> losses{};
    on_one_worker([&](Group& world) {
      const Sequential net{Input{width}};
      const ArrayDataset data{outputs, targets};
      losses = {
          make_trainer<DataParallel<>, B>(world, net, loss, Sgd{}).evaluate(data).loss(),
          make_trainer<DataParallel<>, Cpu<double>>(world, net, loss, Sgd{}).evaluate(data).loss()};
    });
    return std::abs(losses[0] / losses[1] - 1);
  };
  const Tensor<Index> label({1});
  CHECK(error_of(SoftmaxCrossEntropy{}, label) < few_roundings);
  CHECK(error_of(SoftmaxCrossEntropy{.label_smoothing = 0.5}, label) < few_roundings);
  CHECK(error_of(IndependentLogistic{}, label) < few_roundings);
  CHECK(error_of(MeanSquaredError{}, Tensor<float>({1, width})) < few_roundings);
}

}  // namespace dlpar::test
