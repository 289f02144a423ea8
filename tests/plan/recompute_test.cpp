#include "support/draw_meshes.hpp"

namespace test_of_plan_recompute {

using namespace dlpar;
using namespace dlpar::test;

constexpr auto block = Residual{Sequential{Conv2d{4, 3, 1, 1}, BatchNorm{}, GELU{}, Dropout{0.3}}};

Layers deep(Index blocks, bool marks) {
  Layers layers(Shape{4, 8, 8});
  for (Index i = 0; i < blocks; ++i) marks ? layers.add(Recomputed{block}) : layers.add(block);
  const Sequential head{Flatten{}, Linear{6}, ReLU{}, Linear{3}};
  marks ? layers.add(Recomputed{Named{"head", head}}) : layers.add(Named{"head", head});
  return layers;
}

struct Held {
  Index bytes = 0;
  Index forward_passes = 0;
  std::vector<double> weights;
};

Held after_a_step(const Layers& layers, const MemoryOptions& memory) {
  Held held;
  on_one_worker([&](Group& world) {
    auto trainer = Run{.layers = layers, .memory = memory}.make(world, DataParallel<>{});
    trainer.step(random_samples(layers, 64));
    held = {trainer.memory_bytes(), 0, all_weights(trainer)};
    const std::string lines = trainer.program(64);
    for (std::size_t at = 0; (at = lines.find(" forward ", at + 1)) != std::string::npos;)
      ++held.forward_passes;
  });
  return held;
}

TEST_CASE("property: recomputation changes no bit, of dropout or running statistics either") {
  for (Index seed = -60; seed < 30; ++seed) {
    INFO("seed ", seed);
    auto [run, ranks, plan] =
        seed % 3 == 0 ? draw_run<Cpu<double>>(seed, 4) : draw_mesh_run<Cpu<double>>(seed, 4);
    run.memory.recompute = false;
    const Outcome kept = run.on(ranks, plan);
    run.memory.recompute = true;
    CHECK(run.on(ranks, plan) == kept);
  }
}

TEST_CASE("marked blocks change no bit and no name, and need less memory") {
  const std::vector<AnyPlan> plans{DataParallel<>{.sharding = Sharding::weights}, ModelParallel<>{},
                                   Hybrid<>{.scheme = Scheme::slices},
                                   DataParallel<>{.pipeline = {2}}};
  for (const AnyPlan& plan : plans) {
    Run run{.layers = deep(3, false), .communication = {Overlap::on}, .gradients = {2}};
    const Outcome kept = run.on(2, plan);
    run.layers = deep(3, true);
    CHECK(run.on(2, plan) == kept);
  }
  CHECK(deep(3, true).summary() == deep(3, false).summary());
  CHECK(after_a_step(deep(16, true), {}).bytes < after_a_step(deep(16, false), {}).bytes / 2);
}

TEST_CASE(
    "a budget is kept with no more recomputation than it takes, or missed by a stated amount") {
  const Layers layers = deep(36, false);
  const Held plain = after_a_step(layers, {});
  const Held least = after_a_step(layers, {.recompute = true});
  CHECK(least.bytes < plain.bytes / 3);
  CHECK(least.forward_passes < 2 * plain.forward_passes);

  const Index budget = (plain.bytes + least.bytes) / 2;
  const Held within = after_a_step(layers, {.budget_bytes = budget});
  CHECK(within.bytes <= budget);
  CHECK(within.forward_passes < least.forward_passes);
  CHECK(within.weights == plain.weights);
  CHECK(after_a_step(layers, {.budget_bytes = plain.bytes}).forward_passes == plain.forward_passes);
  check_throws<Error>(
      [&] { after_a_step(layers, {.budget_bytes = least.bytes / 2}); },
      {detail::text("at least ", least.bytes, " bytes"), "100 % over budget_bytes"});
  check_throws<Error>([&] { after_a_step(layers, {.budget_bytes = 0}); }, {"must be positive"});
}

TEST_CASE("workers with unequal shares keep a budget by recomputing the same blocks") {
  Run run{.layers = deep(16, false), .samples = 9, .batch = 9};
  const AnyPlan plan = ModelParallel<>{.pipeline = {2}};
  std::array<Index, 1> most{};
  launch({.workers = 6}, [&](Group& world) {
    auto trainer = run.make(world, plan);
    trainer.step(random_samples(run.layers, 9));
    std::array bytes{trainer.memory_bytes()};
    Ring::all_reduce(world, bytes, [](Index a, Index b) { return std::max(a, b); });
    if (world.rank() == 0) most = bytes;
  });
  const Outcome kept = run.on(6, plan);
  run.memory.budget_bytes = most[0] * 8 / 10;
  CHECK(run.on(6, plan) == kept);
}

}  // namespace test_of_plan_recompute
