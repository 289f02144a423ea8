// All that a run needs to go on, under any plan and on any number of workers, in one file.
#pragma once

#include <chrono>
#include <filesystem>

#include <dlpar/io/checkpoint/weights.hpp>

namespace dlpar {
namespace detail {

void save_checkpoint(const TrainerCore& trainer, const std::filesystem::path& path);
void load_checkpoint(TrainerCore& trainer, const std::filesystem::path& path);
Checkpointing checkpoints(TrainerCore& trainer, const std::filesystem::path& path, Index every,
                          std::chrono::duration<double> period);

}  // namespace detail

namespace io {

/// Collective; rank 0 writes. On failure every worker throws, and an old file is kept. So it is if
/// a number is not finite: that is a `DivergenceError`.
template <detail::SavableBackend B, class Target>
void save_checkpoint(const Trainer<B, Target>& trainer, const std::filesystem::path& path) {
  detail::save_checkpoint(trainer.core(), path);
}

/// Collective; every worker must see the file. The trainer takes its seed, and its next `fit`
/// continues the saved one. If the file is damaged or does not fit, all throw and nothing changes.
template <Backend B, class Target>
void load_checkpoint(Trainer<B, Target>& trainer, const std::filesystem::path& path) {
  detail::load_checkpoint(trainer.core(), path);
}

/// For `FitOptions::checkpoints`: the run goes on from `path` if that exists, and says so on
/// standard error. It saves there after `every` so many steps (by default each epoch), when
/// `period` has passed since the last save, and when it stops. It borrows the trainer.
template <detail::SavableBackend B, class Target>
Checkpointing checkpoints(Trainer<B, Target>& trainer, const std::filesystem::path& path,
                          Index every = 0,
                          std::chrono::duration<double> period = std::chrono::minutes(3)) {
  return detail::checkpoints(trainer.core(), path, every, period);
}

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/checkpoint/checkpoint_impl.hpp>
#endif
