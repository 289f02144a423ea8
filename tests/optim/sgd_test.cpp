#include <vector>

#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/optim/schedules.hpp>
#include <dlpar/optim/sgd.hpp>

#include "support/check.hpp"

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
                           {"40 weights", "0 velocities"});
}

TEST_CASE("settings that make no sense are refused") {
  check_throws<Error>([] { Sgd{.lr = -1}.validate(); }, {"lr", "-1"});
  check_throws<Error>([] { Sgd{.momentum = NAN}.validate(); }, {"momentum"});
  check_throws<Error>([] { Sgd{.nesterov = true}.validate(); }, {"nesterov"});
  check_throws<Error>([] { StepDecay{.epochs = 0}({}); }, {"epochs"});
  check_throws<Error>([] { WarmUp{.steps = -1}({}); }, {"steps"});
}
