// The update rule of "One weird trick":
//
//   v = momentum v - lr (g + weight_decay w)        w += v
//
// The rate is inside the velocity, so this equals `Sgd` only while the rate is constant.
#pragma once

#include <dlpar/core/settings.hpp>
#include <dlpar/optim/optimizer.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
struct KrizhevskyStep {
  using T = typename B::Scalar;
  static constexpr bool changes_each_step = true;

  Values<B> w;
  ConstValues<B> g;
  Values<B> v;
  T rate;
  T decay;
  T mu;
  using Arrays = ArraysOf<&KrizhevskyStep::g, &KrizhevskyStep::w, &KrizhevskyStep::v>;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    v[i] = mu * v[i] - rate * (g[i] + decay * w[i]);
    w[i] += v[i];
  }
};

}  // namespace detail

/// The defaults are the paper's for a batch of 128.
struct KrizhevskySgd {
  static constexpr std::string_view name = "KrizhevskySgd";

  double lr = 0.01;
  double momentum = 0.9;
  double weight_decay = 5e-4;
  bool decays_biases = false;

  /// The velocity.
  static constexpr int state_count() { return 1; }

  void validate() const {
    detail::require_not_negative(
        "KrizhevskySgd", {{"lr", lr}, {"momentum", momentum}, {"weight_decay", weight_decay}});
  }

  std::string settings() const {
    return detail::list_settings({{"lr", lr},
                                  {"momentum", momentum},
                                  {"weight_decay", weight_decay},
                                  {"decays_biases", decays_biases}});
  }

  template <Backend B>
  void update(B& backend, const Update<B>& piece) const {
    using T = typename B::Scalar;
    piece.require_sizes("KrizhevskySgd", state_count());
    const double decay = !piece.is_bias || decays_biases ? weight_decay * piece.decay_factor : 0;
    backend.for_each(std::ssize(piece.weights),
                     detail::KrizhevskyStep<B>{piece.weights, piece.gradient, piece.state[0],
                                               static_cast<T>(lr * piece.lr_factor),
                                               static_cast<T>(decay), static_cast<T>(momentum)});
  }
};

}  // namespace dlpar
