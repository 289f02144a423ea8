// What the search on Fashion-MNIST tunes, and how it trains a trial.
#pragma once

#include <cstdint>
#include <string>

#include <dlpar/dlpar.hpp>
#include <dlpar/tune.hpp>
#include <dlpar/tune_io.hpp>

#include "fashion_data.hpp"

namespace fashion {

struct Knobs {
  double lr = 0.05;
  double momentum = 0.9;
  double decay = 5e-4;
  double dropout = 0.25;
  dlpar::Index channels = 16;  ///< Of the first convolution; the second has twice as many.
  dlpar::Index hidden = 128;
};

inline dlpar::tune::Space<Knobs> space() {
  using namespace dlpar::tune;
  return {log_uniform("lr", &Knobs::lr, 1e-4, 1),
          uniform("momentum", &Knobs::momentum, 0, 0.99),
          log_uniform("decay", &Knobs::decay, 1e-6, 1e-1),
          uniform("dropout", &Knobs::dropout, 0, 0.8),
          choice("channels", &Knobs::channels, {8, 16, 32}),
          integer("hidden", &Knobs::hidden, 16, 256)};
}

// clang-format off
inline auto network(const Knobs& knobs) {
  using namespace dlpar;
  return Sequential{Input{1, 28, 28},
      Conv2d{.channels = knobs.channels, .kernel = 3, .padding = 1}, ReLU{}, MaxPool2d{2},
      Conv2d{.channels = 2 * knobs.channels, .kernel = 3, .padding = 1}, ReLU{}, MaxPool2d{2},
      Flatten{}, Linear{knobs.hidden}, ReLU{}, Dropout{knobs.dropout}, Linear{classes}};
}
// clang-format on

/// A twelfth of the training images is kept for validation. The test images are never read.
struct Study {
  static constexpr dlpar::Index batch = 64;

  dlpar::DatasetSplit<Images> data;
  dlpar::Index epochs;  ///< Of a trial that gets `max_resource`.
  dlpar::Index max_resource;
  std::uint64_t seed;
  dlpar::AnyPlan plan = dlpar::DataParallel<>{};

  static dlpar::DatasetSplit<Images> read(const std::string& folder) {
    return dlpar::split(read_split(folder, dlpar::io::Split::train), 1.0 / 12);
  }

  auto operator()(const Knobs& knobs, dlpar::Group& group) const {
    using namespace dlpar;
    const Sgd sgd{.lr = knobs.lr, .momentum = knobs.momentum, .weight_decay = knobs.decay};
    return tune::TrainerTrial(make_trainer<Cpu<float>>(plan, group, network(knobs),
                                                       SoftmaxCrossEntropy{}, sgd, {.seed = seed}),
                              data.train, data.validation,
                              {{.epochs = epochs, .batch = batch, .schedule = CosineDecay{}},
                               max_resource,
                               tune::Measure::error});
  }
};

}  // namespace fashion
