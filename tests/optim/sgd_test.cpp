#include <vector>

#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/optim/adamw.hpp>
#include <dlpar/optim/lars.hpp>
#include <dlpar/optim/scaling.hpp>
#include <dlpar/optim/schedules.hpp>
#include <dlpar/optim/sgd.hpp>

#include "support/check.hpp"

namespace test_of_optim_sgd {

using namespace dlpar;
using namespace dlpar::test;

TEST_CASE("SGD steps on the user's own memory") {
  Cpu<float> cpu;
  std::vector<float> weights(40, 8);
  std::vector<float> velocity(40, 4);
  const std::vector<float> gradient(40, 1);
  Sgd sgd{.lr = 1, .momentum = 0.5, .weight_decay = 0.25};
  sgd.update(cpu,
             {.weights = weights, .gradient = gradient, .state = {velocity}, .lr_factor = 0.5});
  CHECK(velocity == std::vector<float>(40, 5));
  CHECK(weights == std::vector<float>(40, 5.5));
  check_throws<ShapeError>([&] { sgd.update(cpu, {.weights = weights, .gradient = gradient}); },
                           {"40 weights", "0 elements of state"});
}

TEST_CASE("Krizhevsky's rule keeps the rate in the velocity, and spares biases the decay") {
  Cpu<float> cpu;
  for (const bool is_bias : {false, true}) {
    std::vector<float> weight{8};
    std::vector<float> velocity{4};
    const std::vector<float> gradient{1};
    KrizhevskySgd{1, 0.5, 0.25}.update(cpu, {weight, gradient, {velocity}, 0.5, 1, is_bias});
    CHECK(weight[0] == (is_bias ? 9.5 : 8.5));
  }
}

TEST_CASE("the paper's scaling rules and schedule") {
  CHECK(scale_linearly(KrizhevskySgd{}, 8).lr == 0.08);
  CHECK(scale_linearly(KrizhevskySgd{}, 8).weight_decay == 5e-4);
  const KrizhevskySgd root = scale_by_square_root(KrizhevskySgd{}, 8);
  CHECK(root.lr == doctest::Approx(0.01 * std::sqrt(8)));
  CHECK(root.weight_decay == doctest::Approx(0.0014141888).epsilon(1e-7).scale(0));
  std::vector<double> factors;
  for (const Index step : {24, 25, 74, 75, 99}) factors.push_back(QuarterlyDecay{}({step, 100}));
  CHECK(relative_error(factors, std::array{1.0, 0.1587401, 0.0251984, 0.004, 0.004}) < 1e-6);
}

TEST_CASE("settings that make no sense are refused") {
  check_throws<Error>([] { AdamW{.beta2 = 1}.validate(); }, {"beta2"});
  check_throws<Error>([] { AdamW{.eps = 0}.validate(); }, {"eps"});
  check_throws<Error>([] { Lars{.trust = -1}.validate(); }, {"Lars", "trust"});
  check_throws<Error>([] { scale_linearly(Sgd{}, 0); }, {"grow 0 times"});
  check_throws<Error>([] { Sgd{.lr = -1}.validate(); }, {"lr", "-1"});
  check_throws<Error>([] { Sgd{.momentum = NAN}.validate(); }, {"momentum"});
  check_throws<Error>([] { Sgd{.nesterov = true}.validate(); }, {"nesterov"});
  check_throws<Error>([] { StepDecay{.epochs = 0}({}); }, {"epochs"});
  check_throws<Error>([] { WarmUp{.steps = -1}({}); }, {"steps"});
}

}  // namespace test_of_optim_sgd
