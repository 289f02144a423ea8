// How an epoch is cut into batches. The last may be short; but statistics over a handful of values
// are noise, in the gradient and in the running statistics, and would end every epoch. So where a
// `BatchNorm` would get that few, the batch before takes them.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include <dlpar/graph/layer_info.hpp>
#include <dlpar/nn/layers/batch_norm.hpp>

namespace dlpar::detail {

/// The values that a sample gives each channel.
inline Index pixels_of(const LayerInfo& layer) { return layer.input.without_first().elements(); }

/// Of the `BatchNorm`s that measure, the one with the fewest pixels. Null if there is none.
inline const LayerInfo* smallest_batch_norm(std::span<const LayerInfo> layers) {
  const LayerInfo* smallest = nullptr;
  for (const LayerInfo& layer : layers) {
    if (layer.name != BatchNorm::name || !layer.has(Change::by_forward_pass)) continue;
    if (smallest == nullptr || pixels_of(layer) < pixels_of(*smallest)) smallest = &layer;
  }
  return smallest;
}

/// A `BatchNorm` that never has two values of a channel to compare lets nothing be learnt.
inline void check_batch(std::string_view operation, std::span<const LayerInfo> layers, Index batch,
                        Index micro_batches) {
  const LayerInfo* const norm = smallest_batch_norm(layers);
  if (norm == nullptr || pixels_of(*norm) > 1 || batch > micro_batches) return;
  throw Error(text(operation, ": ", norm->title(), " needs more than one value for each channel, ",
                   batch == 1 ? "but the batch is one sample; use a larger batch"
                              : "but each micro-batch is one sample; use fewer micro-batches",
                   ", freeze it, or use LayerNorm"));
}

/// The last of them takes all the samples that are left.
inline Index batches_in_epoch(Index samples, Index batch, std::span<const LayerInfo> layers,
                              Index micro_batches) {
  constexpr Index enough_values = 16;
  const Index left = samples % batch;
  const LayerInfo* const norm = smallest_batch_norm(layers);
  if (norm == nullptr || samples < batch) return ceil_div(samples, batch);
  const Index pixels = pixels_of(*norm);
  const bool is_handful = 4 * left < batch && left * pixels < enough_values * micro_batches;
  return is_handful || left * pixels == 1 ? samples / batch : ceil_div(samples, batch);
}

}  // namespace dlpar::detail
