#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/backend/backend.hpp>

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

struct InferenceOptions {
  Index batch = 128;  ///< Of all workers together.
};

/// A pattern stands for the parameter of that name, or for all in the layer or block of that name.
/// In it, `*` is any text. The last pattern that fits decides, and one that starts with `!` takes
/// out: `{"*", "!fc"}` is all but `fc`.
struct ParameterOptions {
  std::vector<std::string> frozen = {};  ///< Running statistics among them stay as they are too.
  std::vector<std::string> without_decay = {};
  bool decays_biases = true;  ///< Biases, and the weights of normalisations.
};

template <Backend B>
struct TrainerOptions {
  std::uint64_t seed = 0;  ///< Of the first weights, dropout, shuffling and augmentation.
  typename B::Options backend = {};
  CommunicationOptions communication = {};
  GradientOptions gradients = {};
  Index top_k = 5;  ///< Of `Metrics::top_k_accuracy`.
  /// Threads that read this worker's samples. By default its share of the cores, up to eight,
  /// if the dataset reads slowly or feeds a device.
  std::optional<int> readers = std::nullopt;
  ParameterOptions parameters = {};
  Range traced_steps = {};  ///< For `io::save_trace`, counted from 0.
};

}  // namespace dlpar
