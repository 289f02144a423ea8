// Batches and columns that give BatchNorm little to measure, or too much.

#include "support/training.hpp"

namespace test_of_nn_batch_norm {

using namespace dlpar;
using namespace dlpar::test;

/// y = 2 x, beside a column that is always `constant`.
ArrayDataset<float, float> line(Index rows, float constant = 0, float first_cell = 0) {
  Tensor<float> inputs({rows, 2});
  Tensor<float> targets({rows, 1});
  for (Index i = 0; i < rows; ++i) {
    inputs(i, 0) = 2 * Random(5).uniform(i) - 1;
    inputs(i, 1) = constant + (i == 0 ? first_cell : 0);
    targets(i, 0) = 2 * inputs(i, 0);
  }
  return {inputs, targets};
}

template <class Norm = BatchNorm>
auto regressor(Group& world, const TrainerOptions<Cpu<float>>& options = {}, Norm norm = {}) {
  const Sequential net{Input{2}, norm, Linear{16}, ReLU{}, Linear{1}};
  return make_trainer<DataParallel<>, Cpu<float>>(world, net, MeanSquaredError{}, AdamW{.lr = 0.02},
                                                  options);
}

double error_after_training(const ArrayDataset<float, float>& data, Index epochs, int workers) {
  double error = 0;
  launch({.workers = workers, .across_processes = false}, [&](Group& world) {
    auto trainer = regressor(world);
    const Progress done =
        trainer.fit(data, {.epochs = epochs, .batch = 64, .schedule = CosineDecay{}});
    CHECK(done.this_epoch.samples == data.size());
    const double loss = trainer.evaluate(data).loss();
    if (world.rank() == 0) error = std::sqrt(loss);
  });
  return error;
}

TEST_CASE("a handful of samples at the end of each epoch does no harm") {
  for (const Index rows : {128, 129, 130, 133}) {
    INFO(rows, " rows");
    CHECK(error_after_training(line(rows), 50, 2) < 0.04);
  }
}

TEST_CASE("a short last batch stays, unless it starves a BatchNorm") {
  on_one_worker([](Group& world) {
    CHECK(regressor(world).fit(line(128 + 16), {.batch = 64}).steps == 3);
    CHECK(regressor(world).fit(line(10), {.batch = 4}).steps == 3);
    CHECK(regressor(world).fit(line(9), {.batch = 4}).steps == 2);
    CHECK(regressor(world, {}, BatchNorm{.frozen = true}).fit(line(9), {.batch = 4}).steps == 3);
  });
}

TEST_CASE("a single value leaves the running statistics alone") {
  on_one_worker([](Group& world) {
    auto trainer = regressor(world);
    trainer.step(line(8));
    const auto mean = trainer.parameters().get("0.running_mean");
    trainer.step(line(1, 100));
    CHECK(trainer.parameters().get("0.running_mean") == mean);
  });
}

TEST_CASE("a BatchNorm that would only ever get one value is refused") {
  launch({.workers = 2}, [](Group& world) {
    auto trainer = regressor(world);
    check_throws<Error>([&] { trainer.fit(line(8), {.batch = 1}); },
                        {"fit: layer 0 (BatchNorm)", "larger batch"});
    check_throws<Error>([&] { trainer.step(line(1)); }, {"step: layer 0 (BatchNorm)"});
    CHECK(trainer.steps() == 0);
    auto in_parts = regressor(world, {.gradients = {.micro_batches = 4}});
    check_throws<Error>([&] { in_parts.fit(line(8), {.batch = 4}); }, {"fewer micro-batches"});
    CHECK(regressor(world, {}, BatchNorm{.frozen = true}).fit(line(3), {.batch = 1}).step == 3);

    auto on_images = make_trainer<DataParallel<>, Cpu<double>>(
        world, Sequential{Input{1, 2, 2}, BatchNorm{}, Flatten{}}, SoftmaxCrossEntropy{}, Sgd{});
    CHECK(on_images.fit(random_samples({1, 2, 2}, 4, 3), {.batch = 1}).step == 3);
  });
  check_throws<ShapeError>([] { Sequential{Input{3}, BatchNorm{.group = 1}}; }, {"group of 1"});
}

TEST_CASE("a constant column with a large value does no harm") {
  CHECK(error_after_training(line(384, 500'000), 50, 3) < 0.06);
}

TEST_CASE("a variance that overflows is an error, and not a healthy loss") {
  on_one_worker([](Group& world) {
    const auto data = line(64, 0, 1e20F);
    check_throws<DivergenceError>([&] { regressor(world).fit(data, {}); }, {"not finite"});
    check_throws<DivergenceError>([&] { regressor(world, {}, LayerNorm{}).fit(data, {}); },
                                  {"not finite"});
  });
}

}  // namespace test_of_nn_batch_norm
