#pragma once

#include <string>

#include <dlpar/core/settings.hpp>
#include <dlpar/optim/any_optimizer.hpp>
#include <dlpar/optim/optimizer.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
struct MoveAverage {
  static constexpr bool changes_each_step = true;

  Values<B> average;
  ConstValues<B> weights;
  typename B::Scalar share;
  using Arrays = ArraysOf<&MoveAverage::weights, &MoveAverage::average>;
  DLPAR_HOST_DEVICE void operator()(Index i) const {
    average[i] += share * (weights[i] - average[i]);
  }
};

}  // namespace detail

/// An optimizer that also keeps a moving average of the weights, like PyTorch's `AveragedModel`
/// with `get_ema_multi_avg_fn`. The average is its last state, so it is sharded and saved with the
/// others.
template <std::copy_constructible O>
struct WithAverage {
  static constexpr std::string_view name = [] {
    if constexpr (detail::TellsName<O>) return std::string_view(O::name);
    return std::string_view();
  }();
  static constexpr bool needs_norms = requires { requires O::needs_norms; };
  static constexpr bool has_average = true;

  O optimizer;
  double decay = 0.999;  ///< The part of the average that a step keeps. The first keeps none.

  int state_count() const { return optimizer.state_count() + 1; }

  void validate() const {
    if constexpr (requires { optimizer.validate(); }) optimizer.validate();
    if (!(decay >= 0 && decay <= 1)) throw Error("WithAverage: decay must be from 0 to 1");
  }

  std::string settings() const {
    return detail::joined(detail::settings_of(optimizer),
                          detail::list_settings({{"average", decay}}));
  }

  template <Backend B>
    requires OptimizerFor<O, B>
  void update(B& backend, const Update<B>& piece) const {
    static_assert(
        !requires { optimizer.template erased_for<B>(); },
        "write Offloaded{WithAverage{optimizer}}");
    optimizer.update(backend, piece);
    const auto share = static_cast<typename B::Scalar>(piece.step == 1 ? 1 : 1 - decay);
    backend.for_each(
        std::ssize(piece.weights),
        detail::MoveAverage<B>{piece.state.at(optimizer.state_count()), piece.weights, share});
  }
};

template <class O>
WithAverage(O, double = 0.999) -> WithAverage<O>;

}  // namespace dlpar
