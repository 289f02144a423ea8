#include <numeric>

#include "support/training.hpp"

namespace test_of_nn_layers {

using namespace dlpar;
using namespace dlpar::test;

/// x * x, written as a user would; `factor` is 2 if the backward pass is to be right.
struct Square {
  static constexpr std::string_view name = "Square";
  double factor = 2;

  static constexpr Shape output_shape(const Shape& input) { return input; }

  template <Backend B>
  struct Squaring final : Stage<B> {
    Squaring(B& on, double slope) : backend(on), factor(slope) {}
    void forward(const Pass<B>& pass) override {
      backend.for_each(std::ssize(pass.output),
                       [x = pass.input, y = pass.output](Index i) { y[i] = x[i] * x[i]; });
    }
    void backward(const Pass<B>& pass) override {
      backend.for_each(std::ssize(pass.input), [=, slope = factor](Index i) {
        pass.input_gradient[i] = slope * pass.input[i] * pass.output_gradient[i];
      });
    }
    B& backend;
    double factor;
  };

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<Squaring<B>>(setup.backend, factor);
  }
};

/// Its stage uses a parameter that it does not declare.
struct Forgetful {
  static constexpr std::string_view name = "Forgetful";

  static constexpr Shape output_shape(const Shape& input) { return input; }

  template <Backend B>
  struct Filling final : Stage<B> {
    explicit Filling(const StageSetup<B>& setup) : level(setup.parameters[0]) {}
    void forward(const Pass<B>& pass) override {
      std::fill(pass.output.begin(), pass.output.end(), level.values[0]);
    }
    void backward(const Pass<B>& /*pass*/) override {}
    const Parameter<B>& level;
  };

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<Filling<B>>(setup);
  }
};

template <std::size_t... I>
constexpr auto deep_network(std::index_sequence<I...> /*layers*/) {
  return Sequential{Input{4}, std::conditional_t<I % 2 == 0, ReLU, Dropout>{}..., Linear{3}};
}

template <class Network>
Tensor<double> outputs_of(const Network& network, const Tensor<double>& inputs) {
  Tensor<double> outputs;
  on_one_worker([&](Group& world) {
    outputs = make_trainer<DataParallel<>, Cpu<double>>(world, network, LinearLoss{}, Sgd{})
                  .predict(inputs);
  });
  return outputs;
}

TEST_CASE("a network knows its shapes and costs at compile time") {
  constexpr auto net = Sequential{Input{3, 8, 8}, Conv2d{4, 3}, MaxPool2d{2}, Flatten{}, Linear{5}};
  static_assert(net.output_shape() == Shape{5});
  static_assert(net.parameter_count() == 4 * 27 + 4 + 5 * 36 + 5);
  CHECK(net.flops() == 2 * 36 * 4 * 27 + 36 * 4 + 2 * 5 * 36);
}

TEST_CASE("the ready-made networks have their published sizes") {
  CHECK(models::lenet().parameter_count() == 61'706);
  CHECK(models::alexnet().parameter_count() == 61'100'840);
  CHECK(models::vgg16().parameter_count() == 138'357'544);
  CHECK(models::mobilenet_v2().parameter_count() == 3'504'872);
  CHECK(models::convnext_tiny().parameter_count() == 28'589'128);
  CHECK(models::alexnet(22'000).output_shape() == Shape{22'000});
}

TEST_CASE("a network of 250 layers needs no deeper templates than one of 3") {
  constexpr auto net = deep_network(std::make_index_sequence<249>{});
  static_assert(net.parameter_count() == 15);
  CHECK(outputs_of(net, Tensor<double>({2, 4})).shape() == Shape{2, 3});
}

TEST_CASE("a network built at run time names the layer that does not fit") {
  const Input image{4, 3, 3};
  check_throws<ShapeError>([&] { Sequential{image, ReLU{}, Conv2d{8, 5}}; },
                           {"layer 1 (Conv2d) on [4, 3, 3]", "kernel is larger"});
  check_throws<ShapeError>([&] { Sequential{image, Linear{3}}; }, {"layer 0 (Linear)", "Flatten"});
  check_throws<ShapeError>([&] { Sequential{image, Flatten{}, Conv2d{1, 1}}; }, {"needs an image"});
  check_throws<ShapeError>([&] { Sequential{image, Flatten{}, Linear{0}}; }, {"features"});
  check_throws<ShapeError>([&] { Sequential{image, Conv2d{.channels = 2}}; }, {"kernel size"});
  check_throws<ShapeError>(
      [&] { Sequential{image, Conv2d{.channels = 6, .kernel = 1, .groups = 3}}; },
      {"groups must divide the input"});
  check_throws<ShapeError>([&] { Sequential{image, MaxPool2d{2, 2, 2}}; }, {"half the kernel"});
  check_throws<ShapeError>([&] { Sequential{image, Dropout{1.5}}; }, {"from 0 to 1"});
  check_throws<ShapeError>([] { Input{3, 0}; }, {"Input"});
}

TEST_CASE("every layer passes the gradient check") {
  const Shape image{4, 6, 7};
  CHECK(check_layer(Conv2d{6, {2, 3}, {2, 1}, 1, {1, 2}, 2}, image).passed);
  CHECK(check_layer(Conv2d{5, 3, 1, 1}, image,
                    {.backend = {.convolution = ConvolutionAlgorithm::prefer_winograd}})
            .passed);
  CHECK(check_layer(Linear{5}, {9}).passed);
  CHECK(check_layer(ReLU{}, image).passed);
  CHECK(check_layer(MaxPool2d{3, 2, 1}, image).passed);
  CHECK(check_layer(AvgPool2d{3, 2, 1}, image).passed);
  CHECK(check_layer(LocalResponseNorm{3, 2}, image).passed);
  CHECK(check_layer(LocalResponseNorm{4, 2, 0.4, 2}, image).passed);
  CHECK(check_layer(Flatten{}, image).passed);
  CHECK(check_layer(Dropout{0.4}, image).passed);
  CHECK(check_layer(BatchNorm{}, image).passed);
  CHECK(check_layer(LayerNorm{}, image).passed);
  CHECK(check_layer(Concat{GELU{}, Residual{Tanh{}, Sigmoid{}}}, image).passed);
  CHECK(check_layer(Sequential{PixelLinear{5}, SiLU{}, LayerScale{20}, ReLU6{}}, image).passed);
  CHECK(check_layer(StochasticDepth{0.4}, image).passed);
  CHECK(check_layer(GlobalAvgPool{}, image).passed);
  CHECK(check_gradients(Sequential{Input{image}, Conv2d{3, 3}, ReLU{}, MaxPool2d{2}, Flatten{},
                                   Dropout{}, Linear{4}, Square{}})
            .passed);
}

TEST_CASE("ReLU6 and SiLU have their values") {
  const Tensor<double> x({1, 3}, {-1, 2, 7});
  CHECK(outputs_of(Sequential{Input{3}, ReLU6{}}, x) == Tensor<double>({1, 3}, {0, 2, 6}));
  CHECK(relative_error(outputs_of(Sequential{Input{3}, SiLU{}}, x),
                       std::array{-0.268941421369995, 1.761594155955765, 6.993622641639195}) <
        1e-14);
}

TEST_CASE("stochastic depth drops whole samples in training, and none otherwise") {
  constexpr auto net = Sequential{Input{2, 3, 3}, StochasticDepth{0.25}};
  Tensor<double> ones({4000, 2, 3, 3});
  std::fill(ones.begin(), ones.end(), 1);
  CHECK(outputs_of(net, ones) == ones);
  on_one_worker([&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<double>>(world, net, MeanSquaredError{}, Sgd{});
    // A sample that is dropped is off by 1, and one that is kept by 1/3.
    const double dropped = (trainer.step(Batch{ones, ones}).loss() * 9 - 1) / 8 * 4000;
    CHECK(dropped == doctest::Approx(std::round(dropped)).epsilon(1e-9));
    CHECK(std::abs(dropped - 1000) < 100);
  });
}

TEST_CASE("the gradient check finds a wrong backward pass") {
  CHECK(check_layer(Square{}, {5}).passed);
  const GradientCheck wrong = check_layer(Square{2.001}, {5});
  CHECK_FALSE(wrong.passed);
  CHECK(wrong.worst.starts_with("input, element"));
  CHECK_FALSE(check_layer(Square{NAN}, {5}).passed);
}

TEST_CASE("a stage that asks for a parameter that its layer does not declare gets an error") {
  check_throws<Error>([] { check_layer(Forgetful{}, {5}); },
                      {"Forgetful", "parameter 0", "declares 0"});
  check_throws<Error>([] { outputs_of(Sequential{Input{5}, Forgetful{}}, Tensor<double>({1, 5})); },
                      {"Forgetful", "parameters("});
}

TEST_CASE("images go in and come out in PyTorch's order") {
  Tensor<double> images({2, 3, 2, 4});
  std::iota(images.begin(), images.end(), 0);
  CHECK(outputs_of(Sequential{Input{3, 2, 4}, Dropout{}}, images) == images);
  CHECK(outputs_of(Sequential{Input{3, 2, 4}, Flatten{}}, images) ==
        Tensor<double>(images.view().reshape({2, 24})));
}

TEST_CASE("NaN passes through ReLU and max pooling, from any place in the window") {
  for (Index place = 0; place < 4; ++place) {
    Tensor<double> images({1, 17, 2, 2});
    for (Index channel = 0; channel < 17; ++channel) images(0, channel, place / 2, place % 2) = NAN;
    for (const double value :
         outputs_of(Sequential{Input{17, 2, 2}, ReLU{}, MaxPool2d{2}}, images)) {
      CHECK(std::isnan(value));
    }
  }
}

TEST_CASE("weights start uniform within 1 / sqrt(fan in), and differ between layers and seeds") {
  on_one_worker([](Group& world) {
    const auto make = [&](std::uint64_t seed) {
      return make_trainer<DataParallel<>, Cpu<double>>(
          world, Sequential{Input{100}, Linear{100}, Linear{100}}, LinearLoss{}, Sgd{}, {seed});
    };
    const auto weights = make(0).parameters().get("0.weight");
    const auto values = as_eigen(weights).array();
    CHECK(values.abs().maxCoeff() <= 0.1);
    CHECK(std::abs(values.mean()) < 0.002);
    CHECK(values.square().mean() * 300 == doctest::Approx(1).epsilon(0.02));
    CHECK(weights == make(0).parameters().get("0.weight"));
    CHECK(weights != make(0).parameters().get("1.weight"));
    CHECK(weights != make(1).parameters().get("0.weight"));
  });
}

TEST_CASE("logistic units take huge logits") {
  on_one_worker([](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<double>>(world, Sequential{Input{2}},
                                                             IndependentLogistic{}, Sgd{});
    const Tensor<double> logits({1, 2}, {1e4, -3e4});
    CHECK(trainer.evaluate(ArrayDataset{logits, Tensor<int>({1}, {0})}).loss() == 0);
    CHECK(trainer.evaluate(ArrayDataset{logits, Tensor<int>({1}, {1})}).loss() == 4e4);
  });
}

TEST_CASE("softmax cross-entropy takes huge logits, and ties go to the first class") {
  on_one_worker([](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<double>>(world, Sequential{Input{2}},
                                                             SoftmaxCrossEntropy{}, Sgd{});
    const auto score = [&](double first, double second, int label) {
      return trainer.evaluate(
          ArrayDataset{Tensor<double>({1, 2}, {first, second}), Tensor<int>({1}, {label})});
    };
    CHECK(score(1e4, -1e4, 1).loss() == 2e4);
    CHECK(score(1e4, -1e4, 0).loss() == 0);
    CHECK(score(3, 3, 0).accuracy() == 1);
    CHECK(score(3, 3, 1).accuracy() == 0);
    CHECK(score(NAN, 3, 0).accuracy() == 0);
    CHECK(score(NAN, 3, 1).accuracy() == 0);
  });
}

}  // namespace test_of_nn_layers
