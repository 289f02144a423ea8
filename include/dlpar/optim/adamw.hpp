// PyTorch's AdamW, at step t:
//
//   m = beta1 m + (1 - beta1) g        v = beta2 v + (1 - beta2) g^2
//   w -= lr (weight_decay w + m / (1 - beta1^t) / (sqrt(v / (1 - beta2^t)) + eps))
#pragma once

#include <cmath>

#include <dlpar/optim/optimizer.hpp>

namespace dlpar {

struct AdamW {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;

  /// m and v.
  static constexpr int state_count() { return 2; }

  void validate() const {
    detail::require_not_negative("AdamW", {{"lr", lr},
                                           {"beta1", beta1},
                                           {"beta2", beta2},
                                           {"eps", eps},
                                           {"weight_decay", weight_decay}});
    if (beta1 >= 1 || beta2 >= 1) throw Error("AdamW: beta1 and beta2 must be less than 1");
    // Or a weight that has had no gradient, and padding, would become 0 / 0.
    if (static_cast<float>(eps) == 0) throw Error("AdamW: eps must be positive");
  }

  template <Backend B>
  void update(B& backend, const Update<B>& piece) const {
    using T = typename B::Scalar;
    piece.require_sizes("AdamW", state_count());
    const auto w = piece.weights;
    const auto g = piece.gradient;
    const auto m = piece.state[0];
    const auto v = piece.state[1];
    const auto t = static_cast<double>(piece.step);
    const auto kept = static_cast<T>(1 - lr * piece.lr_factor * weight_decay);
    const auto rate = static_cast<T>(lr * piece.lr_factor / (1 - std::pow(beta1, t)));
    const auto unbias = static_cast<T>(1 / (1 - std::pow(beta2, t)));

    backend.for_each(std::ssize(w),
                     [=, new1 = static_cast<T>(1 - beta1), new2 = static_cast<T>(1 - beta2),
                      floor = static_cast<T>(eps)](Index i) {
                       m[i] += new1 * (g[i] - m[i]);
                       v[i] += new2 * (g[i] * g[i] - v[i]);
                       w[i] = kept * w[i] - rate * m[i] / (std::sqrt(v[i] * unbias) + floor);
                     });
  }
};

}  // namespace dlpar
