// Several inputs and outputs, shared weights and the other losses, under every plan.

#include <doctest/doctest.h>

#include "support/draw_branches.hpp"
#include "support/draw_meshes.hpp"

namespace test_of_plan_branching_plans {

using namespace dlpar;
using namespace dlpar::test;

TEST_CASE("property: any network with branches equals one worker" *
          doctest::test_suite("everywhere")) {
  const Index seeds = affordable(160);
  for (Index seed = -seeds / 2; seed < seeds / 2; ++seed) {
    INFO("seed ", seed);
    const DrawnRun<Cpu<double>> drawn = draw_branching_run<Cpu<double>>(seed, 6);
    check_equal(drawn.run.on(drawn.ranks, drawn.plan), drawn.run.alone());
  }
}

TEST_CASE("property: so it does on a mesh" * doctest::test_suite("everywhere")) {
  const Index seeds = affordable(100);
  for (Index seed = -seeds / 2; seed < seeds / 2; ++seed) {
    INFO("seed ", seed);
    const DrawnRun<Cpu<double>> drawn = put_on_mesh(
        draw_branching_run<Cpu<double>>(seed, 1, {.shared_statistics = false}), seed, 8);
    check_equal(drawn.run.on(drawn.ranks, drawn.plan), drawn.run.alone());
  }
}

TEST_CASE("property: a reproducible run with branches has the same bits on any workers") {
  for (Index seed = 0; seed < affordable(30); ++seed) {
    INFO("seed ", seed);
    Run run = draw_branching_run<Cpu<double>>(seed, 1).run;
    run.reproducible = true;
    run.samples = 40;
    run.batch = 33;
    const DataParallel<> plan{.sharding = static_cast<Sharding>(seed % 4)};
    CHECK(run.on(2 + static_cast<int>(seed % 3), plan) == run.on(1, DataParallel<>{}));
  }
}

TEST_CASE("a pipeline keeps shared statistics in one stage, or says that it cannot") {
  const Shared block{"block", Sequential{Linear{6}, BatchNorm{.eps = 0.1}, Tanh{}}};
  Run run{Layers(Sequential{Input{6}, block, Named{"between", Linear{6}}, block, Linear{3}}), 16,
          8};
  run.gradients.micro_batches = 2;
  run.memory.recompute = true;
  check_equal(run.on(2, DataParallel<>{.pipeline = {2}}), run.alone());
  check_throws<Error>([&] { run.on(2, DataParallel<>{.pipeline = {.cuts = {"between"}}}); },
                      {"block.1.running_mean", "several stages"});
}

}  // namespace test_of_plan_branching_plans
