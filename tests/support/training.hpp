#pragma once

#include <string>
#include <utility>
#include <vector>

#include <dlpar/dlpar.hpp>

#include "support/check.hpp"

namespace dlpar::test {

inline std::vector<std::pair<std::string, AnyPlan>> all_plans() {
  return {{"data, ring", DataParallel<Ring>{}},
          {"data, butterfly", DataParallel<Butterfly>{}},
          {"data, parameter server", DataParallel<ParameterServer>{}},
          {"hybrid, ring", Hybrid<Ring>{}},
          {"hybrid, butterfly", Hybrid<Butterfly>{}},
          {"hybrid, parameter server", Hybrid<ParameterServer>{}}};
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

inline void on_one_worker(FunctionRef<void(Group&)> work) { launch({.workers = 1}, work); }

/// The sum of the outputs, each times its target: its gradient is the target.
using LinearLoss = detail::Projection;

}  // namespace dlpar::test
