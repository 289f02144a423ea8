// PyTorch's AdamW, at step t:
//
//   m = beta1 m + (1 - beta1) g        v = beta2 v + (1 - beta2) g^2
//   w -= lr (weight_decay w + m / (1 - beta1^t) / (sqrt(v / (1 - beta2^t)) + eps))
#pragma once

#include <cmath>

#include <dlpar/core/math.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/optim/optimizer.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
struct AdamWStep {
  using T = typename B::Scalar;
  static constexpr bool changes_each_step = true;

  Values<B> w;
  ConstValues<B> g;
  Values<B> m;
  Values<B> v;
  T new_in_m;
  T new_in_v;
  T kept;  ///< Of a weight, after decay.
  T rate;
  T unbias;
  T eps;
  using Arrays = ArraysOf<&AdamWStep::g, &AdamWStep::w, &AdamWStep::m, &AdamWStep::v>;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    m[i] += new_in_m * (g[i] - m[i]);
    v[i] += new_in_v * (g[i] * g[i] - v[i]);
    w[i] = kept * w[i] - rate * m[i] / (math::sqrt(v[i] * unbias) + eps);
  }
};

}  // namespace detail

struct AdamW {
  static constexpr std::string_view name = "AdamW";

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

  std::string settings() const {
    return detail::list_settings({{"lr", lr},
                                  {"beta1", beta1},
                                  {"beta2", beta2},
                                  {"eps", eps},
                                  {"weight_decay", weight_decay}});
  }

  template <Backend B>
  void update(B& backend, const Update<B>& piece) const {
    using T = typename B::Scalar;
    piece.require_sizes("AdamW", state_count());
    const auto t = static_cast<double>(piece.step);
    const double rate = lr * piece.lr_factor;
    backend.for_each(
        std::ssize(piece.weights),
        detail::AdamWStep<B>{.w = piece.weights,
                             .g = piece.gradient,
                             .m = piece.state[0],
                             .v = piece.state[1],
                             .new_in_m = static_cast<T>(1 - beta1),
                             .new_in_v = static_cast<T>(1 - beta2),
                             .kept = static_cast<T>(1 - rate * weight_decay * piece.decay_factor),
                             .rate = static_cast<T>(rate / (1 - std::pow(beta1, t))),
                             .unbias = static_cast<T>(1 / (1 - std::pow(beta2, t))),
                             .eps = static_cast<T>(eps)});
  }
};

}  // namespace dlpar
