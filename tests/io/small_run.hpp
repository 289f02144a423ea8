// The run that the tests of checkpoints, logs, traces and models save.
#pragma once

#include <filesystem>

#include <dlpar/io.hpp>

#include "support/temporary_folder.hpp"
#include "support/training.hpp"

namespace dlpar::test::small_run {

using Path = std::filesystem::path;
using Exact = Trainer<Cpu<double>>;

// The fixture checkpoint_v1.safetensors is of this network, data and optimizer: none may change.
// clang-format off
inline constexpr auto net = Sequential{Input{2, 4, 4},
    Conv2d{3, 3}, BatchNorm{}, ReLU{}, Flatten{}, Dropout{0.3}, Linear{6}, ReLU{}, Linear{4}};
// clang-format on

inline Exact make(Group& world, const AnyPlan& plan = DataParallel<>{},
                  const TrainerOptions<Cpu<double>>& options = {.seed = 5}) {
  return make_trainer<Cpu<double>>(plan, world, net, SoftmaxCrossEntropy{},
                                   AdamW{.lr = 0.01, .eps = 1e-4}, options);
}

inline auto samples() { return random_samples(net.input_shape(), 4, 18); }
inline FitOptions four_epochs() { return {.epochs = 4, .batch = 5, .schedule = CosineDecay{}}; }

}  // namespace dlpar::test::small_run
