#pragma once

#include <string>
#include <utility>
#include <vector>

#include <dlpar/dlpar.hpp>

#include "support/check.hpp"

namespace dlpar::test {

/// `plan` under every exact policy.
inline std::vector<AnyPlan> with_each_policy(const AnyPlan& plan) {
  return [&](const auto&... policy) { return std::vector{plan.with_policy(policy)...}; }(
             Automatic{}, Ring{}, Butterfly{}, HalvingDoubling{}, Tree{}, OneToAll{}, Native{},
             ParameterServer{});
}

/// Every exact policy under the three plans, with the schemes and the sharding taking turns.
inline std::vector<std::pair<std::string, AnyPlan>> all_plans() {
  std::vector<std::pair<std::string, AnyPlan>> plans;
  for (std::size_t i = 0; i < with_each_policy(Hybrid<>{}).size(); ++i) {
    const auto add = [&](const char* name, const AnyPlan& plan) {
      const AnyPlan chosen = with_each_policy(plan)[i];
      plans.emplace_back(detail::text(name, ", ", chosen.communicator().name()), chosen);
    };
    add("data", DataParallel<>{.sharding = static_cast<Sharding>(i % 3)});
    add("model", ModelParallel<>{});
    add("hybrid", Hybrid<>{.scheme = static_cast<Scheme>(i % 3)});
  }
  return plans;
}

inline ArrayDataset<double, Index> random_samples(const Shape& sample, Index classes, Index count) {
  Tensor<Index> labels({count});
  for (Index i = 0; i < count; ++i) labels(i) = Random(7).below(classes, i);
  return {Tensor<double>::uniform(sample.batched(count), Random(8)), labels};
}

/// Collective: all parameters, one after another.
template <class B, class Target>
std::vector<typename B::Scalar> all_weights(const Trainer<B, Target>& trainer) {
  std::vector<typename B::Scalar> all;
  for (const ParameterInfo& info : trainer.parameters().list()) {
    const auto values = trainer.parameters().get(info.name);
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

inline void on_one_worker(FunctionRef<void(Group&)> work) {
  launch({.workers = 1, .across_processes = false}, work);
}

/// The sum of the outputs, each times its target: its gradient is the target.
using LinearLoss = detail::Projection;

}  // namespace dlpar::test
