// A trainer's weights as a safetensors file that PyTorch's `load_state_dict` takes, and back.
// The file does not depend on the plan.
#pragma once

#include <filesystem>

#include <dlpar/io/checkpoint/load_report.hpp>
#include <dlpar/io/formats/safetensors.hpp>
#include <dlpar/train/trainer.hpp>

namespace dlpar {
namespace io {

struct LoadOptions {
  /// Takes the tensors that fit, as for fine-tuning. Otherwise all must, and so must the layers.
  bool partial = false;
  Renaming rename = {};
};

}  // namespace io

namespace detail {

/// The format has no wider numbers.
template <class B>
concept SavableBackend = Backend<B> && sizeof(typename B::Scalar) <= sizeof(double);

void save_weights(const TrainerCore& trainer, const std::filesystem::path& path);
void require_room_to_save(const TrainerCore& trainer, const std::filesystem::path& path);
io::LoadReport load_weights(TrainerCore& trainer, const std::filesystem::path& path,
                            const io::LoadOptions& options);

}  // namespace detail

namespace io {

/// Collective; rank 0 writes. On failure every worker throws, and an old file is kept. So it is if
/// a weight is not finite: that is a `DivergenceError`.
template <detail::SavableBackend B, class Target>
void save_weights(const Trainer<B, Target>& trainer, const std::filesystem::path& path) {
  detail::save_weights(trainer.core(), path);
}

/// Collective: throws now if the trainer's weights could not be saved to `path` later.
template <Backend B, class Target>
void require_writable(const Trainer<B, Target>& trainer, const std::filesystem::path& path) {
  detail::require_room_to_save(trainer.core(), path);
}

/// Collective; each worker reads its own rows. It takes the file of a model or a checkpoint too.
/// If the file does not fit, every worker throws and nothing changes. The optimizer's state is
/// kept.
template <Backend B, class Target>
LoadReport load_weights(Trainer<B, Target>& trainer, const std::filesystem::path& path,
                        const LoadOptions& options = {}) {
  return detail::load_weights(trainer.core(), path, options);
}

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/checkpoint/weights_impl.hpp>
#endif
