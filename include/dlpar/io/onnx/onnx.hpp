#pragma once

#include <filesystem>

#include <dlpar/core/compiled.hpp>
#include <dlpar/serve/model.hpp>
#include <dlpar/train/trainer.hpp>

namespace dlpar {
namespace detail {

DLPAR_INLINE void save_onnx(const TrainerCore& trainer, const std::filesystem::path& path,
                            const ModelInfo& info);
DLPAR_INLINE void save_onnx(const ModelCore& model, const std::filesystem::path& path);

}  // namespace detail

namespace io {

/// Collective; rank 0 writes. The file computes what `predict` does, in `float` and on a batch of
/// any size. On failure every worker throws, and an old file is kept.
template <Backend B, class Target>
void save_onnx(const Trainer<B, Target>& trainer, const std::filesystem::path& path,
               const ModelInfo& info = {}) {
  detail::save_onnx(trainer.core(), path, info);
}

template <Backend B>
void save_onnx(const Model<B>& model, const std::filesystem::path& path) {
  detail::save_onnx(model.core(), path);
}

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/onnx/onnx_impl.hpp>
#endif
