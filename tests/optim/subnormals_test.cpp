#include <dlpar/core/subnormals.hpp>

#include "support/training.hpp"

namespace test_of_optim_subnormals {

using namespace dlpar;
using namespace dlpar::test;

float half_of_the_least_normal() {
  const volatile float least = std::numeric_limits<float>::min();
  return least / 2;
}

TEST_CASE("momentum decays to zero without becoming subnormal, on every thread") {
  on_one_worker([](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<float>>(
        world, Sequential{Input{400}, Linear{100, false}}, LinearLoss{}, AdamW{.beta1 = 0.2},
        {.backend = {.threads = 2}});
    const auto inputs = Tensor<float>::uniform({1, 400}, Random(1));
    const auto targets = Tensor<float>::uniform({1, 100}, Random(2));
    const Tensor<float> zeros({1, 100});
    trainer.step(Batch{inputs, targets});
    Index subnormal = 0;
    for (int step = 0; step < 70; ++step) {
      trainer.step(Batch{inputs, zeros});
      for (const float value : trainer.parameters().optimizer_state("0.weight"))
        subnormal += std::fpclassify(value) == FP_SUBNORMAL ? 1 : 0;
    }
    CHECK(subnormal == 0);
  });
}

TEST_CASE("a step leaves the caller's floating-point mode as it was") {
  on_one_worker([](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<float>>(world, Sequential{Input{3}, Linear{2}},
                                                            SoftmaxCrossEntropy{}, AdamW{});
    for (const bool flushes : {false, true}) {
      const detail::FlushSubnormals mode(flushes);
      const float before = half_of_the_least_normal();
      trainer.fit(random_samples({3}, 2, 4), {.batch = 2},
                  OnStep{[&](const Progress&) { CHECK(half_of_the_least_normal() == before); }});
      CHECK(half_of_the_least_normal() == before);
      CHECK((before == 0) == flushes);
    }
  });
}

}  // namespace test_of_optim_subnormals
