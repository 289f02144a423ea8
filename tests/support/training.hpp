#pragma once

#include <string>
#include <utility>
#include <vector>

#include <dlpar/dlpar.hpp>

#include "support/check.hpp"

namespace dlpar::test {

/// All that are exact.
inline std::vector<std::pair<std::string, AnyPlan>> all_plans() {
  std::vector<std::pair<std::string, AnyPlan>> plans;
  const auto add = [&](const auto& policy) {
    plans.emplace_back("data, " + std::string(policy.name), DataParallel{policy});
    plans.emplace_back("hybrid, " + std::string(policy.name), Hybrid{policy});
  };
  [&](const auto&... policy) { (add(policy), ...); }(Automatic{}, Ring{}, Butterfly{},
                                                     HalvingDoubling{}, Tree{}, OneToAll{},
                                                     Native{}, ParameterServer{});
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
