// Finds the layers that can work on a value while it is still in cache. They do so in two ways. A
// layer applies its epilogue in its own loops; and layers whose stages work on any rows take turns
// on a few, with each other and with the product before them.
#pragma once

#include <algorithm>
#include <vector>

#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

/// Consecutive layers, of which each but the last is read only by the next.
using FusedLayers = std::vector<LayerWithEpilogue>;

class Fuser {
 public:
  Fuser(const Graph& graph, const Strategy& strategy) : graph_(graph), strategy_(strategy) {}

  /// Every layer is in one of them.
  std::vector<FusedLayers> run() const {
    std::vector<FusedLayers> all;
    for (Index next = 0; next < std::ssize(graph_.layers()); ++next) {
      const bool follows = next > 0 && follows_in_place(next);
      if (follows && (absorb(all.back().back(), next) || absorb_sum(all.back(), next))) continue;
      if (!follows || !can_take_turns(all.back(), next)) all.emplace_back();
      all.back().push_back({{next, next + 1}});
    }
    for (const FusedLayers& fused : all)
      require_no_cut({fused.front().layers.begin, fused.back().layers.end});
    return all;
  }

 private:
  const LayerInfo& layer(Index number) const { return graph_.layers()[number]; }

  bool is_cut(Index next) const {
    return strategy_.segment_of(next) != strategy_.segment_of(next - 1);
  }

  /// Apart, the layers would sum some gradients in another order.
  void require_no_cut(Range fused) const {
    for (Index next = fused.begin + 1; next < fused.end; ++next) {
      if (!is_cut(next)) continue;
      throw Error(text("a run cannot be reproducible with a cut at ", layer(next).title(),
                       ", which runs as one with ", layer(fused.begin).title(),
                       "; cut elsewhere, or take fewer stages"));
    }
  }

  /// Whether it alone reads the layer before, and on the same worker.
  bool follows_in_place(Index next) const {
    const std::vector<Index>& readers = graph_.values()[graph_.nodes()[next - 1].output].readers;
    if (readers.size() != 1 || readers[0] != next) return false;
    if (strategy_.takes_passes && next == strategy_.first_in_passes) return false;
    if (is_cut(next) && !strategy_.circumstances.reproducible) return false;
    const std::vector<Placement>& placements = strategy_.arrangement.placements;
    // It needs the features that it had before.
    if (layer(next).is_repeated && strategy_.mesh.tensor_size > 1 && strategy_.is_split(next))
      return false;
    // A term of an output is not the output.
    return strategy_.mesh.tensor_size == 1 ||
           (placements[next] == placements[next - 1] && placements[next] != Placement::by_inputs);
  }

  bool absorb(LayerWithEpilogue& last, Index next) const {
    const LayerInfo& first = layer(last.layers.begin);
    if (strategy_.circumstances.folds_norms && layer(next).eps_of_fold && last.layers.size() == 1 &&
        first.fusion == Fusion::product && !first.tied_layer && !first.is_shared &&
        !layer(next).is_shared) {
      last.layers.end = next + 1;
      return last.is_folded = true;
    }
    Epilogue longer = last.epilogue;
    if (!first.absorbs || !layer(next).join || !layer(next).join(longer) || !first.absorbs(longer))
      return false;
    last.layers.end = next + 1;
    last.epilogue = longer;
    return true;
  }

  /// On a device every turn is a kernel of its own, so there a `BatchNorm` adds the shortcut
  /// itself.
  bool absorb_sum(FusedLayers& fused, Index next) const {
    LayerWithEpilogue& last = fused.back();
    const LayerInfo& norm = layer(last.layers.begin);
    if (!strategy_.circumstances.on_device || !norm.eps_of_fold || norm.fusion != Fusion::rows ||
        last.layers.size() > 1 || layer(next).stored_type != SumOfTwo::name || has_join(fused))
      return false;
    last.layers.end = next + 1;
    return last.epilogue.adds = true;
  }

  bool has_join(const FusedLayers& fused) const {
    return std::ranges::any_of(fused, [&](const LayerWithEpilogue& one) {
      return one.epilogue.adds || layer(one.layers.begin).joins();
    });
  }

  /// Only one of them may be a join.
  bool can_take_turns(const FusedLayers& fused, Index next) const {
    if (layer(next).fusion != Fusion::rows || layer(fused[0].layers.begin).fusion == Fusion::none)
      return false;
    if (strategy_.circumstances.reproducible) {
      // What measures takes all chunks at once. A sum is exact, and so may do that with it.
      const bool follows_one = layer(fused[0].layers.begin).has(Change::by_forward_pass);
      if (follows_one ? layer(next).name != SumOfTwo::name
                      : layer(next).has(Change::by_forward_pass))
        return false;
    }
    if (strategy_.circumstances.computes_in_bfloat16 &&
        layer(next).takes_bfloat16 != layer(fused[0].layers.begin).takes_bfloat16)
      return false;
    return !layer(next).joins() || !has_join(fused);
  }

  const Graph& graph_;
  const Strategy& strategy_;
};

}  // namespace dlpar::detail
