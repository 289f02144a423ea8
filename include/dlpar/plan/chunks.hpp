// A reproducible run cuts each batch into chunks, whose size depends on the network and the batch
// alone. A stage is given one chunk at a time, so it computes the same whoever has that chunk; and
// the chunks' gradients are summed in a fixed tree.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include <dlpar/graph/layer_info.hpp>
#include <dlpar/plan/micro_batch.hpp>

namespace dlpar::detail {

/// Every chunk reads all weights and writes all gradients, so it needs enough samples to hide that.
inline Index least_chunk(std::span<const LayerInfo> layers) {
  constexpr double flops_for_each_weight = 150;
  constexpr Index largest = 64;
  double flops = 0;
  double weights = 0;
  for (const LayerInfo& layer : layers) {
    flops += static_cast<double>(layer.flops);
    // A convolution transforms its filters too.
    for (const ParameterSpec& spec : layer.parameters)
      weights += static_cast<double>(spec.shape.elements()) * (layer.convolution ? 12 : 1);
  }
  Index chunk = 1;
  while (chunk < largest && static_cast<double>(chunk) * flops < flops_for_each_weight * weights)
    chunk *= 2;
  return chunk;
}

/// A micro-batch has whole chunks, and whole groups of each `BatchNorm`.
inline Batching batching_in_chunks(Index batch, Index micro_batches, Index least, Index group) {
  constexpr Index most_chunks = 256;  // Each has instructions of its own.
  Index chunk = least;
  while (ceil_div(batch, chunk) > most_chunks) chunk *= 2;
  const Index unit = group == 0 || group >= batch ? round_up(batch, chunk) : std::lcm(chunk, group);
  return {batch, std::min(micro_batches, ceil_div(batch, unit)), chunk, unit};
}

/// The fewest samples that are whole groups for every layer that measures; 0 for the whole batch.
inline Index common_group(std::span<const LayerInfo> layers) {
  constexpr Index beyond_any_batch = Index{1} << 30;
  Index common = 1;
  for (const LayerInfo& layer : layers) {
    if (!layer.has(Change::by_forward_pass)) continue;
    if (!layer.statistics_group) {
      throw Error(text(layer.title(),
                       " sums over the workers itself, so a run with it cannot be reproducible"));
    }
    if (std::max(common, *layer.statistics_group) >= beyond_any_batch) return 0;
    common = std::lcm(common, *layer.statistics_group);
  }
  return common < beyond_any_batch ? common : 0;
}

/// In the tree over `all` chunks, a node has a power of two of them and begins at a multiple of
/// that, but ends where they do. This is the largest that begins `some` and lies within them.
inline Range first_subtree(Range some, Index all) {
  Index size = 1;
  while (some.begin % (2 * size) == 0 && some.begin + size < all &&
         std::min(some.begin + 2 * size, all) <= some.end)
    size *= 2;
  return {some.begin, std::min(some.begin + size, all)};
}

inline bool are_siblings(Range left, Range right, Index all) {
  const Range both{left.begin, right.end};
  return left.end == right.begin && first_subtree(both, all) == both;
}

}  // namespace dlpar::detail
