#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <vector>

#include <dlpar/comm/collectives/automatic.hpp>
#include <dlpar/plan/arrangement.hpp>

namespace dlpar {

template <class P>
concept Plan = requires(const P plan, std::span<const LayerInfo> layers) {
  requires Communicator<decltype(plan.policy)>;
  { plan.arrange(layers) } -> std::same_as<Arrangement>;
};

namespace detail {

inline bool follows_split(const LayerInfo& layer, std::span<const Placement> placements) {
  return layer.source >= 0 && placements[layer.source] != Placement::by_samples;
}

/// Splits by outputs, from layer `cut` on, whatever has parameters and can be split.
inline std::vector<Placement> split_from(Index cut, std::span<const LayerInfo> layers) {
  std::vector placements(layers.size(), Placement::by_samples);
  for (Index i = cut; i < std::ssize(layers); ++i) {
    const LayerInfo& layer = layers[i];
    if (obstacle_to(Placement::by_outputs, layer) != nullptr) continue;
    // A channelwise layer stays where its input is.

    if (layer.divisible != Divisible::channelwise || follows_split(layer, placements))
      placements[i] = Placement::by_outputs;
  }
  return placements;
}

inline std::vector<Placement> place_hybrid(std::optional<Index> cut,
                                           std::span<const LayerInfo> layers) {
  if (!cut) {
    const auto is_linear = [](const LayerInfo& layer) {
      return layer.divisible >= Divisible::outputs && layer.output.rank() == 1;
    };
    return split_from(std::find_if(layers.begin(), layers.end(), is_linear) - layers.begin(),
                      layers);
  }
  if (*cut < 0 || *cut > std::ssize(layers)) {
    throw Error(text("the cut must be a layer from 0 to ", layers.size(), ", not ", *cut));
  }
  std::vector<Placement> placements = split_from(*cut, layers);
  // If it cannot be split, that is refused.
  if (*cut < std::ssize(layers) && layers[*cut].is_worth_splitting())
    placements[*cut] = Placement::by_outputs;
  return placements;
}

inline std::vector<Placement> place_model(std::span<const LayerInfo> layers) {
  std::vector<Placement> placements = split_from(0, layers);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const LayerInfo& layer = layers[i];
    if (!layer.is_worth_splitting()) continue;
    // Split by outputs, it gathers its input; split by inputs, it sums its output.
    const bool sums_less = layer.divisible == Divisible::outputs_or_inputs &&
                           follows_split(layer, placements) &&
                           layer.output.elements() <= layer.input.elements();
    placements[i] = sums_less ? Placement::by_inputs : Placement::by_outputs;
  }
  return placements;
}

}  // namespace detail

/// Every layer by samples.
template <Communicator C = Automatic>
struct DataParallel {
  C policy = {};
  Sharding sharding = Sharding::none;

  Arrangement arrange(std::span<const LayerInfo> layers) const {
    return {std::vector(layers.size(), Placement::by_samples), 1, sharding};
  }
};

/// Every layer that has parameters is split: convolutions by output channels, linear layers by
/// whichever of their outputs and inputs sends less.
template <Communicator C = Automatic>
struct ModelParallel {
  C policy = {};
  int group_size = 0;  ///< See `Arrangement`.
  Sharding sharding = Sharding::none;

  Arrangement arrange(std::span<const LayerInfo> layers) const {
    return {detail::place_model(layers), group_size, sharding};
  }
};

/// Krizhevsky's "one weird trick". Convolutions have most of the arithmetic and few weights, and
/// go by samples; linear layers have most of the weights, and go by outputs.
template <Communicator C = Automatic>
struct Hybrid {
  C policy = {};
  Scheme scheme = Scheme::all_at_once;
  std::optional<VariableBatch> variable_batch = std::nullopt;
  std::optional<Index> cut = std::nullopt;  ///< The first layer to split; by default a `Linear`.
  int group_size = 0;                       ///< See `Arrangement`.
  Sharding sharding = Sharding::none;

  Arrangement arrange(std::span<const LayerInfo> layers) const {
    return {detail::place_hybrid(cut, layers), group_size, sharding, scheme, variable_batch};
  }
};

}  // namespace dlpar
