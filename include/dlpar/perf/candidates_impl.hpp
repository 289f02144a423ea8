#pragma once

#include <array>

#include <dlpar/comm/collectives/policies.hpp>
#include <dlpar/perf/candidates.hpp>

namespace dlpar::perf {

DLPAR_INLINE std::vector<NamedPlan> candidate_plans(const Network& network, int workers) {
  using detail::text;
  std::vector<NamedPlan> plans{{"data", DataParallel<>{}}};
  if (workers == 1) return plans;
  plans.push_back({"data, sharded state", DataParallel<>{.sharding = Sharding::state}});
  plans.push_back({"data, sharded gradients", DataParallel<>{.sharding = Sharding::gradients}});

  constexpr std::size_t most_cuts = 4;
  std::vector<Index> cuts;
  for (Index i = std::ssize(network.layers()) - 1; i >= 0 && cuts.size() < most_cuts; --i) {
    const LayerInfo& layer = network.layers()[i];
    if (layer.is_worth_splitting() && layer.divisible >= Divisible::outputs) cuts.push_back(i);
  }
  std::vector sizes{workers};
  for (int size = 2; size < workers; size *= 2) {
    if (workers % size == 0) sizes.push_back(size);
  }
  // Each pass reads all the split weights again, and lengthens the program.
  constexpr int most_passes = 64;
  const std::array schemes{"", ", take turns", ", slices"};
  for (const int size : sizes) {
    const std::string groups = size == workers ? "" : text(", groups of ", size);
    for (const Index cut : cuts) {
      for (std::size_t i = 0; i < (size <= most_passes ? schemes.size() : 1); ++i) {
        plans.push_back({text("hybrid, cut ", cut, schemes.at(i), groups),
                         Hybrid<>{{}, static_cast<Scheme>(i), std::nullopt, cut, size}});
      }
    }
    plans.push_back({"model" + groups, ModelParallel<>{.group_size = size}});
  }
  return plans;
}

DLPAR_INLINE std::vector<NamedPlan> candidate_policies(const std::vector<NamedPlan>& plans) {
  std::vector<NamedPlan> all;
  for (const NamedPlan& plan : plans) {
    const auto add = [&](const auto&... policy) {
      (all.push_back({detail::text(plan.name, ", ", policy.name), plan.plan.with_policy(policy)}),
       ...);
    };
    add(Automatic{}, Ring{}, HalvingDoubling{}, Butterfly{}, Tree{}, ParameterServer{});
  }
  return all;
}

}  // namespace dlpar::perf
