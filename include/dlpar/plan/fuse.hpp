// Finds the layers that a product can apply to its result while that is still in cache.
#pragma once

#include <vector>

#include <dlpar/graph/graph.hpp>
#include <dlpar/plan/strategy.hpp>

namespace dlpar::detail {

struct FusedLayers {
  Range layers;
  Epilogue epilogue = {};  ///< All but the first.
};

/// Every layer is in one of them.
inline std::vector<FusedLayers> fuse(const Graph& graph, const Strategy& strategy) {
  const std::span<const LayerInfo> layers = graph.layers();
  const std::vector<Placement>& placements = strategy.arrangement.placements;
  const bool is_alone = strategy.mesh.tensor_size == 1;

  const auto absorb_next = [&](FusedLayers& fused) {
    const auto [first, next] = fused.layers;
    if (next == std::ssize(layers) || layers[first].absorbs == nullptr || !layers[next].join)
      return false;
    const std::vector<Index>& readers = graph.values()[graph.nodes()[next - 1].output].readers;
    if (readers.size() != 1 || readers[0] != next) return false;
    // A term of an output is not the output.
    const bool stays =
        placements[next] == placements[first] && placements[first] != Placement::by_inputs;
    Epilogue longer = fused.epilogue;
    if (!(is_alone || stays) || !layers[next].join(longer) || !layers[first].absorbs(longer))
      return false;
    fused = {{first, next + 1}, longer};
    return true;
  };

  std::vector<FusedLayers> all;
  for (Index layer = 0; layer < std::ssize(layers); layer = all.back().layers.end) {
    all.push_back({{layer, layer + 1}});
    while (absorb_next(all.back())) {
    }
  }
  return all;
}

}  // namespace dlpar::detail
