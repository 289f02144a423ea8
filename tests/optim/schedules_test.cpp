#include "support/training.hpp"

namespace test_of_optim_schedules {

using namespace dlpar;
using namespace dlpar::test;

TEST_CASE("what follows a warm-up counts its epochs from the end of it") {
  std::vector<double> factors;
  on_one_worker([&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<double>>(world, Sequential{Input{2}, Linear{2}},
                                                             SoftmaxCrossEntropy{}, Sgd{});
    const WarmUp schedule{.steps = 6, .then = StepDecay{.epochs = 2}};
    trainer.fit(random_samples({2}, 2, 8), {.epochs = 6, .batch = 4, .schedule = schedule},
                OnStep{[&](const Progress& now) {
                  if (now.step % 2 == 1) factors.push_back(now.lr_factor);
                }});
  });
  CHECK(relative_error(factors, std::array{0.0, 1.0 / 3, 2.0 / 3, 1.0, 1.0, 0.1}) < 1e-12);
}

TEST_CASE("without the length of an epoch, a warm-up passes the epoch on") {
  const WarmUp schedule{.steps = 6, .then = StepDecay{.epochs = 2}};
  CHECK(schedule({.step = 6, .steps = 12, .epoch = 3}) == 0.1);
}

}  // namespace test_of_optim_schedules
