// Where the library's plans put each layer.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include <dlpar/plan/arrangement.hpp>

namespace dlpar::detail {

class Placer {
  using enum Placement;

 public:
  explicit Placer(std::span<const LayerInfo> layers)
      : layers_(layers), placements_(layers.size(), by_samples), feeds_heads_(layers.size()) {
    for (const LayerInfo& layer : layers) {
      if (layer.divisible != Divisible::heads) continue;
      if (layer.source >= 0) feeds_heads_[layer.source] = true;
      for (const Index other : layer.other_sources) {
        if (other >= 0) feeds_heads_[other] = true;
      }
    }
  }

  std::vector<Placement> hybrid(std::optional<Index> cut) {
    if (cut && (*cut < 0 || *cut > size()))
      throw Error(text("the cut must be a layer from 0 to ", size(), ", not ", *cut));
    split_from(cut.value_or(default_cut()));
    if (cut && *cut < size()) insist(*cut);
    return with_ties();
  }

  std::vector<Placement> model() {
    split_from(0);
    for (Index i = 0; i < size(); ++i) {
      const LayerInfo& layer = layers_[i];
      insist(i);
      if (layer.makes_sequences() || !layer.is_worth_splitting()) continue;
      if (follows_split(layer) && sums_less(layer)) placements_[i] = by_inputs;
    }
    return with_ties();
  }

 private:
  Index size() const { return std::ssize(layers_); }

  /// Like a convolution, a `Linear` on sequences uses each weight many times. But the last of a
  /// language model has a row for each of a whole vocabulary.
  Index default_cut() const {
    for (Index i = 0; i < size(); ++i) {
      const LayerInfo& layer = layers_[i];
      const bool is_head = i + 1 == size() && layer.makes_sequences();
      if (layer.divisible >= Divisible::outputs && (layer.output.rank() == 1 || is_head)) return i;
    }
    return size();
  }

  /// Splits whatever has parameters and can be split.
  void split_from(Index cut) {
    for (Index i = cut; i < size(); ++i) {
      const LayerInfo& layer = layers_[i];
      if (layer.makes_sequences()) {
        placements_[i] = as_megatron(i);
      } else if (can(by_outputs, layer)) {
        // A channelwise layer stays where its input is.
        if (layer.divisible != Divisible::channelwise || follows_split(layer))
          placements_[i] = by_outputs;
      }
    }
  }

  /// Linear layers come in pairs, by outputs and then by inputs, so what lies inside a pair never
  /// travels. What lies between pairs goes by tokens.
  Placement as_megatron(Index i) const {
    const LayerInfo& layer = layers_[i];
    if (layer.divisible == Divisible::table_rows) return by_inputs;
    const bool has_split_features = placement_of(layer.source) == by_outputs;
    if (layer.divisible >= Divisible::outputs && can(by_outputs, layer)) {
      const bool ends_pair =
          has_split_features && !feeds_heads_[i] &&
          (sums_less(layer) ||
           (layers_[layer.source].divisible == Divisible::heads && can(by_inputs, layer)));
      return ends_pair ? by_inputs : by_outputs;
    }
    const bool others_have_too =
        std::all_of(layer.other_sources.begin(), layer.other_sources.end(),
                    [&](Index other) { return other < 0 || placements_[other] == by_outputs; });
    if (has_split_features && others_have_too && can(by_outputs, layer)) return by_outputs;
    return follows_split(layer) && can(by_tokens, layer) ? by_tokens : by_samples;
  }

  /// If it cannot be split, that is refused.
  void insist(Index i) {
    if (placements_[i] == by_samples && layers_[i].is_worth_splitting())
      placements_[i] = by_outputs;
  }

  /// A tied weight is split for all its users or for none.
  std::vector<Placement> with_ties() {
    for (Index i = 0; i < size(); ++i) {
      const LayerInfo& layer = layers_[i];
      if (layer.tied_layer && !layer.tied_weight.empty() && splits_weights(placements_[i]))
        placements_[*layer.tied_layer] = by_inputs;
    }
    for (Index i = 0; i < size(); ++i) {
      const std::optional<Index> owner = layers_[i].tied_layer;
      if (!owner || fits_tie(placements_[i], layers_[i], placements_[*owner])) continue;
      placements_[i] = splits_weights(placements_[*owner])
                           ? placement_beside(layers_[i], placements_[*owner])
                           : by_samples;
    }
    return placements_;
  }

  static bool can(Placement placement, const LayerInfo& layer) {
    return obstacle_to(placement, layer) == nullptr;
  }

  /// Split by outputs, a layer gathers its input; split by inputs, it sums its output.
  static bool sums_less(const LayerInfo& layer) {
    return layer.divisible == Divisible::outputs_or_inputs &&
           layer.output.elements() <= layer.input.elements();
  }

  Placement placement_of(Index layer) const { return layer < 0 ? by_samples : placements_[layer]; }
  bool follows_split(const LayerInfo& layer) const {
    return placement_of(layer.source) != by_samples;
  }

  std::span<const LayerInfo> layers_;
  std::vector<Placement> placements_;
  std::vector<bool> feeds_heads_;
};

}  // namespace dlpar::detail
