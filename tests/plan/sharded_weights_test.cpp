// ZeRO-3. The property tests over plans draw it too.

#include "support/run.hpp"

namespace test_of_plan_sharded_weights {

using namespace dlpar;
using namespace dlpar::test;

const DataParallel<Ring> zero_3{.sharding = Sharding::weights};

Layers wide(Index layers) {
  Layers all(Shape{128});
  for (Index i = 0; i < layers; ++i) all.add(Sequential{Linear{128, false}, Tanh{}});
  return all;
}

TEST_CASE(
    "a worker holds its share and a few layers, frozen ones too, and sends three times the "
    "weights") {
  constexpr Index layers = 32;
  constexpr Index of_layer = Index{128} * 128 * 8;
  for (const Overlap overlap : {Overlap::off, Overlap::on}) {
    launch({.workers = 4}, [&](Group& world) {
      Run run{.layers = wide(layers), .communication = {overlap, 0}};
      const auto data = random_samples(run.layers, 4);
      auto trainer = run.make(world, zero_3);
      CHECK(trainer.memory_bytes() == 2 * layers * of_layer / 4);
      trainer.step(data);
      CHECK(trainer.memory_bytes() < (2 * layers / 4 + 6) * of_layer);
      const Traffic before = world.sent();
      trainer.step(data);
      // The last layer's are kept for its backward pass.
      CHECK((world.sent() - before).bytes / (of_layer * 3 / 4) == 3 * layers - 1);

      run.parameters.frozen = {"*"};
      CHECK(run.make(world, zero_3).memory_bytes() == layers * of_layer / 4);
    });
  }
}

TEST_CASE("with overlap, the next layer's weights are asked for before this one runs") {
  launch({.workers = 2}, [](Group& world) {
    const std::string lines =
        Run{.layers = wide(3), .communication = {Overlap::on}}.make(world, zero_3).program(2);
    INFO(lines);
    CHECK(lines.find("gather 1.0.weight") < lines.find("forward 0.0"));
    CHECK(lines.rfind("gather 0.0.weight") < lines.find("backward 1.0"));
    CHECK(lines.find("gather 2.0.weight") > lines.find("forward 0.0"));
  });
}

TEST_CASE("every micro-batch counts, with more workers than a weight has elements") {
  const Run run{.layers = Layers(Sequential{Input{1}, Scale{}, Linear{1}, Linear{2}}),
                .batch = 8,
                .gradients = {4}};
  check_equal(run.on(17, zero_3), run.alone());
}

TEST_CASE("workers that run unequal numbers of forward passes get an error") {
  const Run run{wide(2)};
  const auto data = random_samples(run.layers, 4);
  check_throws<CommError>(
      [&] {
        launch({.workers = 2}, [&](Group& world) {
          auto trainer = run.make(world, zero_3);
          for (int i = 0; i <= world.rank(); ++i) trainer.predict(data);
        });
      },
      {"rank 0 has finished"});
}

}  // namespace test_of_plan_sharded_weights
