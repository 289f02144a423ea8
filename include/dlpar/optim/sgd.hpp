// PyTorch's SGD:
//
//   g += weight_decay w        v = momentum v + g        w -= lr v
//
// or, with Nesterov's momentum, w -= lr (g + momentum v).
#pragma once

#include <dlpar/core/settings.hpp>
#include <dlpar/optim/optimizer.hpp>

namespace dlpar {
namespace detail {

template <Backend B, bool HasMomentum, bool Nesterov>
struct SgdStep {
  using T = typename B::Scalar;
  static constexpr bool changes_each_step = true;

  Values<B> w;
  ConstValues<B> g;
  Values<B> v;
  T rate;
  T decay;
  T mu;
  using Arrays = ArraysOf<&SgdStep::g, &SgdStep::w, &SgdStep::v>;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    T change = g[i] + decay * w[i];
    if constexpr (HasMomentum) {
      const T velocity = mu * v[i] + change;
      v[i] = velocity;
      change = Nesterov ? change + mu * velocity : velocity;
    }
    w[i] -= rate * change;
  }
};

}  // namespace detail

struct Sgd {
  static constexpr std::string_view name = "Sgd";

  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;

  constexpr int state_count() const { return momentum == 0 ? 0 : 1; }

  void validate() const {
    detail::require_not_negative(
        "Sgd", {{"lr", lr}, {"momentum", momentum}, {"weight_decay", weight_decay}});
    if (nesterov && momentum == 0) throw Error("Sgd: nesterov needs a momentum");
  }

  std::string settings() const {
    return detail::list_settings({{"lr", lr},
                                  {"momentum", momentum},
                                  {"weight_decay", weight_decay},
                                  {"nesterov", nesterov}});
  }

  template <Backend B>
  void update(B& backend, const Update<B>& piece) const {
    piece.require_sizes("Sgd", state_count());
    if (momentum == 0) return step<false, false>(backend, piece);
    nesterov ? step<true, true>(backend, piece) : step<true, false>(backend, piece);
  }

 private:
  template <bool HasMomentum, bool Nesterov, Backend B>
  void step(B& backend, const Update<B>& piece) const {
    using T = typename B::Scalar;
    backend.for_each(
        std::ssize(piece.weights),
        detail::SgdStep<B, HasMomentum, Nesterov>{
            piece.weights, piece.gradient, piece.state[0], static_cast<T>(lr * piece.lr_factor),
            static_cast<T>(weight_decay * piece.decay_factor), static_cast<T>(momentum)});
  }
};

}  // namespace dlpar
