#pragma once

#include <cstdint>
#include <optional>

#include <dlpar/core/index.hpp>

namespace dlpar {

enum class Overlap : std::uint8_t {
  /// On devices and between processes, if MPI allows a second thread. Threads on the CPU would gain
  /// nothing: their communication is all work for the same cores.
  automatic,
  on,
  off
};

/// Neither setting changes what is computed, beyond the order of sums.
struct CommunicationOptions {
  Overlap overlap = Overlap::automatic;  ///< Of communication with computation.
  Index bucket_bytes = 1 << 20;          ///< Layers are sent together until they have this much.
};

struct GradientOptions {
  /// A step takes its batch in this many parts and adds their gradients, to need less memory.
  Index micro_batches = 1;
  /// If the norm of all gradients together is greater, they are scaled down to it.
  std::optional<double> clip_norm = std::nullopt;
};

/// Ways to need less memory for what the forward pass leaves for the backward pass.
struct MemoryOptions {
  /// Keeps only the inputs of blocks, which the library chooses, and computes each block again just
  /// before its backward pass. That changes no bit.
  bool recompute = false;
  /// For a worker's `memory_bytes()`. As few of those blocks are recomputed as let a step keep it.
  std::optional<Index> budget_bytes = std::nullopt;
  /// Activations wait as bfloat16, so gradients are right to only two or three digits.
  bool lossy_bfloat16 = false;
};

}  // namespace dlpar
