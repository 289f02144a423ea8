// The runs that wrote the fixtures of each version. Nothing here may change.
#pragma once

#include "io/small_run.hpp"

namespace dlpar::test::stored_runs {

inline constexpr auto photo_net =
    Sequential{Input{3, 4, 4}, Conv2d{2, 3}, Tanh{}, Flatten{}, Linear{2}};
inline constexpr auto table_net =
    Sequential{Input{3}, Linear{4}, BatchNorm{}, ReLU{}, Dropout{0.1}, Linear{1}};

/// Its last batch is of two samples, and its rate falls after a warm-up.
inline FitOptions warm_run() {
  return {.epochs = 6, .batch = 16, .schedule = WarmUp{.steps = 4, .then = StepDecay{.epochs = 2}}};
}

inline small_run::Exact warm_trainer(Group& world) {
  return make_trainer<DataParallel<>, Cpu<double>>(world, small_run::net, SoftmaxCrossEntropy{},
                                                   Sgd{.lr = 0.1, .momentum = 0.9});
}

inline Table houses(const TemporaryFolder& folder) {
  const char* const rows = "area,kind,price\n50,flat,200\n120,house,450\n,flat,260\n90,house,380\n";
  return io::read_table(folder.write("houses.csv", rows), {.targets = {"price"}});
}

/// It goes on from `path`, and stops after step `last`.
inline Trainer<Cpu<double>, double> table_run(Group& world, const Table& rows,
                                              const std::filesystem::path& path, Index last = -1) {
  auto trainer = make_trainer<DataParallel<>, Cpu<double>>(world, table_net, MeanSquaredError{},
                                                           AdamW{.lr = 0.05, .eps = 1e-4});
  trainer.fit(TableTransform::for_regression(rows).regression(rows),
              {.epochs = 6, .checkpoints = io::checkpoints(trainer, path)},
              OnStep{[&](const Progress& now) {
                return now.step == last ? Control::stop : Control::proceed;
              }});
  return trainer;
}

}  // namespace dlpar::test::stored_runs
