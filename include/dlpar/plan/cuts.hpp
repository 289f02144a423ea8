// Where a pipeline is cut: at the layers that a user has named, or where that evens out some cost.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include <dlpar/plan/arrangement.hpp>

namespace dlpar::detail {

inline int count_segments(const Pipeline& pipeline) {
  const auto named = static_cast<int>(pipeline.cuts.size()) + 1;
  if (pipeline.stages < 1) throw Error(text("stages must be positive, not ", pipeline.stages));
  if (named > 1 && pipeline.stages > 1 && named != pipeline.stages)
    throw Error(
        text(pipeline.stages, " stages take ", pipeline.stages - 1, " cuts, not ", named - 1));
  return std::max(named, pipeline.stages);
}

/// The first layer that has each name, or is in a block that has it.
inline std::vector<Index> named_cuts(std::span<const std::string> names,
                                     std::span<const LayerInfo> layers) {
  std::vector<Index> cuts;
  for (const std::string& name : names) {
    const auto found = std::find_if(layers.begin(), layers.end(), [&](const LayerInfo& layer) {
      return !name.empty() && (layer.path == name || layer.path.starts_with(name + '.'));
    });
    if (found == layers.end()) {
      throw Error(text("there is no layer or block \"", name,
                       "\" to cut at; the network's summary() has their names"));
    }
    if (found - layers.begin() <= (cuts.empty() ? 0 : cuts.back())) {
      throw Error(text("a cut at \"", name, "\" leaves a stage without layers; cuts go in the ",
                       "order of the network, after its first layer"));
    }
    cuts.push_back(found - layers.begin());
  }
  return cuts;
}

/// Of a run of layers that should stay together.
struct PieceCost {
  Index first_layer;
  double own;
  double of_cut = 0;  ///< To both segments, if one begins here.
};

/// Those that make the dearest segment as cheap as can be. It takes a piece for each segment.
inline std::vector<Index> balanced_cuts(std::span<const PieceCost> pieces, int segments) {
  const Index count = std::ssize(pieces);
  std::vector<double> before(1, 0.0);
  for (const PieceCost& piece : pieces) before.push_back(before.back() + piece.own);
  const auto of_cut = [&](Index i) { return i > 0 && i < count ? pieces[i].of_cut : 0; };
  const auto cost = [&](Index begin, Index end) {
    return before[end] - before[begin] + of_cut(begin) + of_cut(end);
  };

  // For the first so many pieces: the dearest segment, and where each number of them ends.
  std::vector<double> dearest(count + 1);
  for (Index end = 1; end <= count; ++end) dearest[end] = cost(0, end);
  std::vector<std::vector<Index>> starts(segments, std::vector<Index>(count + 1));
  for (int last = 1; last < segments; ++last) {
    for (Index end = count; end > last; --end) {
      Index& best = starts[last][end] = end - 1;
      const auto with = [&](Index begin) { return std::max(dearest[begin], cost(begin, end)); };
      for (Index begin = end - 2; begin >= last && before[end] - before[begin] < with(best);
           --begin)
        best = with(begin) < with(best) ? begin : best;
      dearest[end] = with(best);
    }
  }
  std::vector<Index> cuts(segments - 1);
  for (Index last = segments - 1, end = count; last > 0; --last)
    cuts[last - 1] = pieces[end = starts[last][end]].first_layer;
  return cuts;
}

}  // namespace dlpar::detail
