// An optimizer holds only settings. Its state belongs to whoever owns the weights, and is laid out
// like them, which is what lets it be sharded and saved.
#pragma once

#include <array>
#include <concepts>

#include <dlpar/backend/backend.hpp>

namespace dlpar {

inline constexpr int max_optimizer_states = 4;

/// Any run of a parameter's elements. It may hold padding, which is zero and must stay so.
template <Backend B>
struct Update {
  Values<B> weights;
  ConstValues<B> gradient;
  std::array<Values<B>, max_optimizer_states> state = {};  ///< Zero before the first step.
  double lr_factor = 1;                                    ///< From the schedule.
};

/// `update` must treat each element on its own: it gets pieces, from several threads.
/// An optional `validate()` throws if the settings make no sense.
template <class O, class B>
concept OptimizerFor = requires(const O optimizer, B backend, Update<B> update) {
  { optimizer.state_count() } -> std::convertible_to<int>;
  optimizer.update(backend, update);
};

}  // namespace dlpar
