#include "support/training.hpp"

namespace test_of_nn_initialisation {

using namespace dlpar;
using namespace dlpar::test;

double moment(const Tensor<double>& values, int power) {
  double sum = 0;
  for (const double value : values) sum += std::pow(value, power);
  return sum / static_cast<double>(values.size());
}

TEST_CASE("a ResNet's convolutions start normal with a variance of 2 / fan out, under any plan") {
  const Sequential net{Input{48, 2, 2}, Named{"", models::ResNetStage{.width = 64}}, Flatten{}};
  const auto first_weights = [&](Group& world, const AnyPlan& plan) {
    return make_trainer<Cpu<double>>(plan, world, net, SoftmaxCrossEntropy{}, Sgd{})
        .parameters()
        .get("0.conv1.weight");
  };
  Tensor<double> weights;
  on_one_worker([&](Group& world) { weights = first_weights(world, DataParallel<>{}); });
  const double variance = moment(weights, 2);
  CHECK(std::abs(moment(weights, 1)) < 1e-3);
  CHECK(variance * 64 * 9 / 2 == doctest::Approx(1).epsilon(0.02));
  CHECK(moment(weights, 4) / (variance * variance) == doctest::Approx(3).epsilon(0.02));
  launch({.workers = 3},
         [&](Group& world) { CHECK(first_weights(world, ModelParallel<>{}) == weights); });
}

TEST_CASE("VGG-16 starts as torchvision's does") {
  const detail::GraphBuilder<Cpu<double>> layers(models::vgg16(10));
  for (const LayerInfo& layer : layers.layers()) {
    if (layer.parameters.empty()) continue;
    INFO(layer.path);
    const double fan_out = 9.0 * static_cast<double>(layer.output[0]);
    CHECK(layer.parameters[0].variance == (layer.name == Conv2d::name ? 2 / fan_out : 1e-4));
    CHECK(layer.parameters[1].fan_in == 0);
  }
}

TEST_CASE("a layer can start with small normal weights and no bias") {
  on_one_worker([](Group& world) {
    const Sequential net{Input{200}, Linear{.features = 100, .init = Init::small_normal}};
    const auto trainer = make_trainer<DataParallel<>, Cpu<double>>(world, net, LinearLoss{}, Sgd{});
    CHECK(moment(trainer.parameters().get("0.weight"), 2) * 1e4 ==
          doctest::Approx(1).epsilon(0.02));
    CHECK(moment(trainer.parameters().get("0.bias"), 2) == 0);
  });
}

}  // namespace test_of_nn_initialisation
