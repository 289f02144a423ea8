// The traced steps as a Chrome trace, for Perfetto or chrome://tracing. A worker is a process
// there.
#pragma once

#include <filesystem>

#include <dlpar/train/trainer.hpp>

namespace dlpar {
namespace detail {

void save_trace(const TrainerCore& trainer, const std::filesystem::path& path);

}  // namespace detail

namespace io {

/// Collective; rank 0 writes the steps of `TrainerOptions::traced_steps` that have been taken.
template <Backend B, class Target>
void save_trace(const Trainer<B, Target>& trainer, const std::filesystem::path& path) {
  detail::save_trace(trainer.core(), path);
}

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/logs/trace_impl.hpp>
#endif
