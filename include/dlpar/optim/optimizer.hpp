// An optimizer holds only settings. Its state belongs to whoever owns the weights, and is laid out
// like them, which is what lets it be sharded and saved.
#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <initializer_list>
#include <utility>

#include <dlpar/backend/backend.hpp>
#include <dlpar/core/finite.hpp>

namespace dlpar {

inline constexpr int max_optimizer_states = 4;

/// Euclidean, of a whole parameter, however it is divided.
struct Norms {
  double weights = 0;
  double gradient = 0;
};

/// Any run of a parameter's elements. It may hold padding, which is zero and must stay so.
template <Backend B>
struct Update {
  Values<B> weights;
  ConstValues<B> gradient;
  std::array<Values<B>, max_optimizer_states> state = {};  ///< Zero before the first step.
  double lr_factor = 1;                                    ///< From the schedule.
  Index step = 1;                                          ///< Counts this parameter's updates.
  bool is_bias = false;     ///< Whether the parameter has just one axis.
  double decay_factor = 1;  ///< On the weight decay.
  Norms norms = {};         ///< If the optimizer `needs_norms`.

  void require_sizes(const char* optimizer, int states) const {
    const auto require = [&](std::size_t size, const char* what) {
      if (size == weights.size()) return;
      throw ShapeError(detail::text(optimizer, ": ", weights.size(), " weights, but ", size, what));
    };
    require(gradient.size(), " gradients");
    for (int i = 0; i < states; ++i) require(state[i].size(), " elements of state");
  }
};

/// `update` must treat each element on its own: it gets pieces, from several threads.
/// Optional:
///   static constexpr std::string_view name; so that a checkpoint of another optimizer is refused
///   std::string settings() const;           compared between workers, and with a checkpoint
///   void validate() const;                  throws if the settings make no sense
///   static constexpr bool needs_norms;      then updates wait until the backward pass is over
template <class O, class B>
concept OptimizerFor = requires(const O optimizer, B backend, Update<B> update) {
  { optimizer.state_count() } -> std::convertible_to<int>;
  optimizer.update(backend, update);
};

namespace detail {

inline void require_not_negative(const char* owner,
                                 std::initializer_list<std::pair<const char*, double>> settings) {
  for (const auto& [setting, value] : settings) {
    if (is_finite(value) && value >= 0) continue;
    throw Error(text(owner, ": ", setting, " must be finite and not negative, not ", value));
  }
}

}  // namespace detail
}  // namespace dlpar
