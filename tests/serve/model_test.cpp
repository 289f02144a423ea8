#include <thread>

#include "io/small_run.hpp"

namespace test_of_serve_model {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::test::small_run;

TEST_CASE("a model keeps what it was saved with, and serves many callers at once") {
  const TemporaryFolder folder;
  const Path path = folder.path() / "model";
  const auto wrapped = Sequential{Input{1, 4, 4}, Conv2d{2, 1}, net};
  const auto data = random_samples(wrapped.input_shape(), 4, 18);
  ModelInfo info{{"ein \"Hund\"\n", "", "caf\xE9", "\xE7\x8C\xAB"},
                 ImageTransform{.channels = 1, .height = 4, .width = 4, .mean = 0.1},
                 {{"units", "cm"}}};
  Tensor<double> expected;

  launch({.workers = 3}, [&](Group& world) {
    auto trainer = make_trainer<ModelParallel<>, Cpu<double>>(world, wrapped, SoftmaxCrossEntropy{},
                                                              Sgd{.lr = 0.1});
    trainer.fit(data, {.batch = 6});
    check_throws<FileError>([&] { io::save_model(trainer, path, {.class_names = {"one"}}); },
                            {"1 class names"});
    io::save_model(trainer, path, info);
    const Tensor<double> outputs = trainer.predict(data);
    if (world.rank() == 0) expected = outputs;
  });

  const Model<Cpu<double>> model = io::load_model<Cpu<double>>(wrapped, path);
  info.class_names[2] = R"(caf\xe9)";
  CHECK(model.info() == info);
  std::array<double, 4> errors{};
  std::vector<std::thread> callers;
  callers.reserve(errors.size());
  for (double& worst : errors) {
    callers.emplace_back([&] {
      for (Index batch = 1; batch < 20; ++batch)
        worst += relative_error(model.predict(data, {batch}), expected);
    });
  }
  for (std::thread& caller : callers) caller.join();
  for (const double error : errors) CHECK(error < 1e-10);
  check_throws<ShapeError>([&] { model.predict(samples()); }, {"takes samples of [1, 4, 4]"});
  check_throws<FileError>([&] { io::load_model<Cpu<double>>(net, path); },
                          {"the network takes [2, 4, 4]"});
}

TEST_CASE_TEMPLATE("a model with BatchNorm folded into its weights gives the trainer's outputs", T,
                   float, double) {
  const TemporaryFolder folder;
  // clang-format off
  constexpr auto normalising = Sequential{Input{2, 9, 9},
      Conv2d{6, 3}, BatchNorm{.momentum = 0.9, .eps = 0.01}, ReLU{}, MaxPool2d{2, 1},
      models::InvertedResidual{6}, Conv2d{5, 1}, ReLU{}, BatchNorm{}, Flatten{},
      Linear{7}, BatchNorm{}, BatchNorm{}, GELU{}, Linear{4}};
  // clang-format on
  const auto data = random_samples(normalising.input_shape(), 4, 18);
  on_one_worker([&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<T>>(world, normalising, SoftmaxCrossEntropy{},
                                                        Sgd{.lr = 0.1});
    trainer.fit(data, {.epochs = 3, .batch = 6});
    io::save_model(trainer, folder.path() / "model");
    const auto model = io::load_model<Cpu<T>>(normalising, folder.path() / "model");
    CHECK(relative_error(model.predict(data), trainer.predict(data)) <
          (std::same_as<T, float> ? 1e-5 : 1e-12));
  });
}

}  // namespace test_of_serve_model
