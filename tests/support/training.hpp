#pragma once

#include <string>
#include <utility>
#include <vector>

#include <dlpar/sequences.hpp>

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
    add("data", DataParallel<>{.sharding = static_cast<Sharding>(i % 4)});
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

/// For any network. Tokens come in uneven lengths, with 0 for padding before or after them, and
/// some labels of a sequence are ignored.
inline ArrayDataset<double, Index> random_samples(const detail::Graph& graph, Index count) {
  const Shape& output = graph.output_shape();
  const Index vocabulary = graph.vocabulary();
  auto inputs = Tensor<double>::uniform(graph.input_shape().batched(count), Random(8));
  const Index length = graph.input_shape()[0];
  for (Index i = 0; i < inputs.size() && vocabulary > 0; ++i) {
    const Index sample = i / length;
    const Index place = sample % 3 == 2 ? length - 1 - i % length : i % length;
    const bool is_padding = place >= Random(9).below(3 * length / 2 + 1, sample);
    inputs.data()[i] = is_padding ? 0 : static_cast<double>(Random(10).below(vocabulary, i));
  }
  const bool is_per_token = detail::is_sequence(output);
  Tensor<Index> labels(is_per_token ? Shape{count, output[0]} : Shape{count});
  for (Index i = 0; i < labels.size(); ++i) {
    const bool is_ignored =
        is_per_token && i % output[0] > Random(9).below(2 * output[0], i / output[0]);
    labels.data()[i] = is_ignored ? -100 : Random(7).below(detail::features_of(output), i);
  }
  return {inputs, labels};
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
