#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <dlpar/backend/backend.hpp>
#include <dlpar/graph/parameter_options.hpp>
#include <dlpar/plan/options.hpp>

namespace dlpar {

struct InferenceOptions {
  Index batch = 128;  ///< Of all workers together.
  /// Of several: the one to predict or to score. `predict` else gives all, side by side.
  std::string_view output = {};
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
  MemoryOptions memory = {};
  /// The same bits on any number of workers, threads and micro-batches, for some speed.
  bool reproducible = false;
};

}  // namespace dlpar
