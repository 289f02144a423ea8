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

}  // namespace dlpar
