// Compares with values that fixtures/make_pytorch_values.py computed.

#include <dlpar/io/formats/safetensors.hpp>

#include "support/training.hpp"

namespace test_of_nn_pytorch {

using namespace dlpar;
using namespace dlpar::test;

template <class T = double>
Tensor<T> pytorch(const std::string& name) {
  static const io::Safetensors file(DLPAR_FIXTURES "/pytorch_values.safetensors");
  return file.read<T>(name);
}

template <class T>
void check_training(const std::string& name, Trainer<Cpu<T>> trainer) {
  const double tolerance = std::same_as<T, float> ? 1e-5 : 1e-12;
  for (const ParameterInfo& info : trainer.parameters().list()) {
    trainer.parameters().set(info.name, pytorch<T>(name + "/before/" + info.name));
  }
  const auto inputs = pytorch<T>(name + "/inputs");
  const auto real_labels = pytorch(name + "/labels");
  const Tensor<Index> labels(real_labels.view());
  CHECK(relative_error(trainer.predict(inputs), pytorch(name + "/logits")) < tolerance);

  std::vector<double> losses(3);
  for (double& loss : losses) loss = trainer.step(Batch{inputs, labels}).loss();
  CHECK(relative_error(losses, pytorch(name + "/losses")) < tolerance);
  for (const ParameterInfo& info : trainer.parameters().list()) {
    INFO(name, ' ', info.name);
    CHECK(relative_error(trainer.parameters().get(info.name),
                         pytorch(name + "/after/" + info.name)) < tolerance);
  }
}

// clang-format off
constexpr auto mlp = Sequential{Input{5},
    Linear{7}, ReLU{}, Dropout{0}, Linear{.features = 4, .bias = false}, ReLU{}, Linear{3}};
constexpr auto cnn = Sequential{Input{2, 8, 11},
    Conv2d{.channels = 3, .kernel = 3, .padding = 1}, ReLU{}, MaxPool2d{2},
    Conv2d{.channels = 4, .kernel = 5, .padding = 2}, MaxPool2d{3, 2, 1}, ReLU{},
    Flatten{}, Linear{5}};
constexpr auto odd = Sequential{Input{2, 7, 9},
    Conv2d{4, {2, 3}, {2, 1}, {1, 2}, {1, 2}, 2}, AvgPool2d{{3, 2}, {1, 2}, 1}, ReLU{},
    MaxPool2d{{1, 2}, 1}, Conv2d{.channels = 4, .kernel = 3, .padding = 1, .groups = 4, .bias = false},
    Conv2d{2, 1}, AvgPool2d{2}, Flatten{}};
constexpr auto normalising = Sequential{Input{2, 4, 4},
    Conv2d{6, 3}, LocalResponseNorm{5, 2, 0.75, 2}, ReLU{}, LocalResponseNorm{2, 1, 0.6},
    Flatten{}, Linear{7}, Linear{4}};
constexpr auto blocks = Sequential{Input{2, 7, 8},
    Conv2d{3, 3}, BatchNorm{}, ReLU{},
    Residual{Sequential{Conv2d{4, 3, 2, 1}, BatchNorm{.momentum = 0.3, .eps = 0.01}, GELU{}}, Conv2d{4, 1, 2}},
    ReLU{}, BatchNorm{.frozen = true}, Concat{Tanh{}, Conv2d{2, 1}}, LayerNorm{}, GlobalAvgPool{},
    BatchNorm{.group = 2, .eps = 0.1}, Sigmoid{}, Linear{5}, LayerNorm{}};
// clang-format on

TEST_CASE_TEMPLATE("layers, loss and SGD follow PyTorch for three steps", T, float, double) {
  for (const Isa isa : supported_isas()) {
    for (const auto way : {ConvolutionAlgorithm::direct, ConvolutionAlgorithm::prefer_winograd}) {
      launch({.workers = isa == Isa::portable ? 1 : 2}, [&](Group& world) {
        const auto make = [&](const auto& net, const Sgd& sgd) {
          return make_trainer<Hybrid<>, Cpu<T>>(world, net, SoftmaxCrossEntropy{}, sgd,
                                                {.backend = {1, way, isa}});
        };
        check_training("mlp", make(mlp, {.lr = 0.1, .weight_decay = 0.01}));
        check_training("cnn", make(cnn, {.lr = 0.1, .momentum = 0.9, .weight_decay = 5e-4}));
        check_training("odd", make(odd, {0.1, 0.8, 0.01, true}));
      });
    }
  }
}

TEST_CASE_TEMPLATE(
    "response normalisation, logistic units, clipping, AdamW and LARS follow PyTorch", T, float,
    double) {
  launch({.workers = 2}, [&](Group& world) {
    check_training("adamw", make_trainer<ModelParallel<>, Cpu<T>>(
                                world, normalising, IndependentLogistic{},
                                AdamW{0.01, 0.8, 0.9, 1e-3, 0.1}, {.gradients = {2, 0.25}}));
    check_training("lars", make_trainer<ModelParallel<>, Cpu<T>>(
                               world, normalising, SoftmaxCrossEntropy{}, Lars{0.5, 0.9, 0.01, 0.1},
                               {.gradients = {1, 0.05}}));
  });
}

TEST_CASE_TEMPLATE("branches, normalisations, activations and label smoothing follow PyTorch", T,
                   float, double) {
  for (const int workers : {1, 2}) {
    launch({.workers = workers}, [&](Group& world) {
      check_training("blocks", make_trainer<ModelParallel<>, Cpu<T>>(
                                   world, blocks, SoftmaxCrossEntropy{.label_smoothing = 0.2},
                                   Sgd{0.1, 0.9, 0.01}));
    });
  }
}

TEST_CASE("the squared error of normalised sequences is PyTorch's") {
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make_trainer<Hybrid<>, Cpu<double>>(world, Sequential{Input{2, 4}, LayerNorm{}},
                                                       MeanSquaredError{}, Sgd{.lr = 1});
    const std::vector loss{
        trainer.step(ArrayDataset(pytorch("squared/x"), pytorch("squared/y"))).loss()};
    CHECK(relative_error(loss, pytorch("squared/loss")) < 1e-12);
    CHECK(relative_error(trainer.parameters().get("0.bias"), pytorch("squared/bias")) < 1e-12);
  });
}

TEST_CASE_TEMPLATE("conv2d and its gradients match PyTorch", T, float, double) {
  const auto check = [](const std::string& name, const Conv2dOptions& options) {
    const double tolerance = std::same_as<T, float> ? 2e-6 : 1e-13;
    const auto get = [&](const char* part) { return pytorch<T>(name + "/" + part); };
    const auto x = get("x");
    const auto w = get("w");
    const auto y = conv2d(x, w, get("b"), options);
    CHECK(y.shape() == get("y").shape());
    CHECK(relative_error(y, get("y")) < tolerance);
    CHECK(relative_error(conv2d_input_gradient(x.shape(), w, get("dy"), options), get("dx")) <
          tolerance);
    CHECK(relative_error(conv2d_weight_gradient(x, w.shape(), get("dy"), options), get("dw")) <
          tolerance);
  };
  check("plain", {});
  check("general", {.stride = {2, 1}, .padding = {1, 3}, .dilation = {3, 2}, .groups = 2});
}

TEST_CASE("schedules match PyTorch's") {
  const auto check = [](const std::string& name, const RateSchedule& schedule) {
    std::vector<double> factors(10);
    for (Index step = 0; step < 10; ++step) factors[step] = schedule({step, 10, step});
    CHECK(relative_error(factors, pytorch("schedules/" + name)) < 1e-14);
  };
  check("step", StepDecay{.epochs = 3, .factor = 0.5});
  check("cosine", CosineDecay{.last = 0.1});
  check("warm_up", WarmUp{.steps = 4, .first = 0.25, .then = CosineDecay{}});
}

}  // namespace test_of_nn_pytorch
