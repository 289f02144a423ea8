#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <vector>

#include <dlpar/comm/collectives/automatic.hpp>
#include <dlpar/plan/arrangement.hpp>
#include <dlpar/plan/place.hpp>

namespace dlpar {

template <class P>
concept Plan = requires(const P plan, std::span<const LayerInfo> layers) {
  requires Communicator<decltype(plan.policy)>;
  { plan.arrange(layers) } -> std::same_as<Arrangement>;
};

/// Every layer by samples.
template <Communicator C = Automatic>
struct DataParallel {
  C policy = {};
  Sharding sharding = Sharding::none;
  Pipeline pipeline = {};

  Arrangement arrange(std::span<const LayerInfo> layers) const {
    return {.placements = std::vector(layers.size(), Placement::by_samples),
            .group_size = 1,
            .sharding = sharding,
            .pipeline = pipeline};
  }
};

/// Every layer that has parameters is split: convolutions by output channels, linear layers by
/// whichever of their outputs and inputs sends less. A transformer is split as by Megatron.
template <Communicator C = Automatic>
struct ModelParallel {
  C policy = {};
  int group_size = 0;  ///< See `Arrangement`.
  Sharding sharding = Sharding::none;
  Pipeline pipeline = {};

  Arrangement arrange(std::span<const LayerInfo> layers) const {
    return {.placements = detail::Placer(layers).model(),
            .group_size = group_size,
            .sharding = sharding,
            .pipeline = pipeline};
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
  Pipeline pipeline = {};

  Arrangement arrange(std::span<const LayerInfo> layers) const {
    return {
        detail::Placer(layers).hybrid(cut), group_size, sharding, scheme, variable_batch, pipeline};
  }
};

}  // namespace dlpar
