// PyTorch's SGD:
//
//   g += weight_decay w        v = momentum v + g        w -= lr v
//
// or, with Nesterov's momentum, w -= lr (g + momentum v).
#pragma once

#include <dlpar/optim/optimizer.hpp>

namespace dlpar {

struct Sgd {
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

  template <Backend B>
  void update(B& backend, const Update<B>& piece) const {
    using T = typename B::Scalar;
    const auto w = piece.weights;
    const auto g = piece.gradient;
    const auto v = piece.state[0];
    piece.require_sizes("Sgd", state_count());
    const auto rate = static_cast<T>(lr * piece.lr_factor);
    const auto decay = static_cast<T>(weight_decay);
    const auto mu = static_cast<T>(momentum);

    if (momentum == 0) {
      backend.for_each(std::ssize(w), [=](Index i) { w[i] -= rate * (g[i] + decay * w[i]); });
    } else if (nesterov) {
      backend.for_each(std::ssize(w), [=](Index i) {
        const T gradient = g[i] + decay * w[i];
        v[i] = mu * v[i] + gradient;
        w[i] -= rate * (gradient + mu * v[i]);
      });
    } else {
      backend.for_each(std::ssize(w), [=](Index i) {
        v[i] = mu * v[i] + (g[i] + decay * w[i]);
        w[i] -= rate * v[i];
      });
    }
  }
};

}  // namespace dlpar
