#pragma once

#include <cstdint>

#include <dlpar/core/index.hpp>

namespace dlpar {

enum class Overlap : std::uint8_t {
  /// Between processes, if MPI allows a second thread. Threads would gain nothing: their
  /// communication is all work for the same cores.
  automatic,
  on,
  off
};

/// Neither setting changes what is computed, beyond the order of sums.
struct CommunicationOptions {
  Overlap overlap = Overlap::automatic;  ///< Of sending gradients with the backward pass.
  Index bucket_bytes = 1 << 20;          ///< Layers are sent together until they have this much.
};

}  // namespace dlpar
