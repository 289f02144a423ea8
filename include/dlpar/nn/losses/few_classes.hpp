// Cross-entropy where a row has too few logits to fill vectors, as a pixel's has. Each lane takes a
// row of its own, and all is done in one sweep.
#pragma once

#include <algorithm>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/math.hpp>
#include <dlpar/nn/losses/loss.hpp>
#include <dlpar/tensor/buffer.hpp>

namespace dlpar::detail {

template <Backend B>
struct FewClasses {
  using T = typename B::Scalar;
  static constexpr Index most = 64;
  static constexpr Index lanes = OnDevice<Values<B>> ? 1 : 16;
  static constexpr bool is_compute_bound = true;
  static constexpr bool changes_each_step = true;

  static bool suits(const LossPass<B, Index>& pass) { return !pass.is_split && pass.width <= most; }

  static void evaluate(B& backend, const LossPass<B, Index>& pass, double smoothing,
                       Index ignored) {
    const FewClasses tiles{
        pass.output,   pass.targets, pass.constants, pass.losses, pass.ranks,
        pass.gradient, pass.samples, pass.width,     ignored,     static_cast<T>(smoothing),
        pass.scale};
    backend.for_each(ceil_div(pass.samples, lanes), tiles);
  }

  DLPAR_HOST_DEVICE void operator()(Index tile) const {
    const Index first = tile * lanes;
    const Index count = rows - first < lanes ? rows - first : lanes;
    const T spread = smoothing / static_cast<T>(classes);
    const T spread_in_all = weights.empty() ? smoothing : spread * weights[classes];
    T z[most][lanes];
    // For each lane. Those past the last row repeat that.
    T label[lanes], of_label[lanes], label_weight[lanes], largest[lanes], sum[lanes], ahead[lanes],
        below[lanes], counts[lanes];
    for (Index i = 0; i < lanes; ++i) {
      const Index row = first + (i < count ? i : count - 1);
      const Index own = labels[row] == ignored ? 0 : labels[row];
      for (Index c = 0; c < classes; ++c) z[c][i] = logits[row * classes + c];
      label[i] = static_cast<T>(own);
      largest[i] = of_label[i] = logits[row * classes + own];
      label_weight[i] = (1 - smoothing) * weight_of(own);
      counts[i] = labels[row] == ignored ? 0 : 1;
      sum[i] = ahead[i] = below[i] = 0;
    }
    for (Index c = 0; c < classes; ++c) {
      const auto place = static_cast<T>(c);
      const T weight = weight_of(c);
      for (Index i = 0; i < lanes; ++i) {
        const T logit = z[c][i];
        largest[i] = largest[i] < logit ? logit : largest[i];
        // Of equal logits the first comes first.
        ahead[i] += static_cast<T>(static_cast<int>(((place < label[i]) & (logit == of_label[i])) |
                                                    (logit > of_label[i])));
        below[i] += weight * (of_label[i] - logit);
      }
    }
    for (Index c = 0; c < classes; ++c) {
      for (Index i = 0; i < lanes; ++i) sum[i] += z[c][i] = math::exp(z[c][i] - largest[i]);
    }
    T loss[lanes], share[lanes];
    for (Index i = 0; i < lanes; ++i) {
      loss[i] =
          (label_weight[i] + spread_in_all) * (math::log(sum[i]) - (of_label[i] - largest[i]));
      share[i] = (label_weight[i] + spread_in_all) / sum[i];
    }
    for (Index i = 0; i < count; ++i) {
      losses[first + i] = counts[i] == 0  ? 0
                          : smoothing > 0 ? loss[i] + spread * below[i]
                                          : loss[i];
      ranks[first + i] = counts[i] == 0 || is_nan(sum[i]) ? infinite<T>() : ahead[i];
    }
    if (gradient.empty()) return;
    for (Index c = 0; c < classes; ++c) {
      const auto place = static_cast<T>(c);
      const T of_spread = spread * weight_of(c);
      for (Index i = 0; i < lanes; ++i) {
        const auto hit = static_cast<T>(static_cast<int>(place == label[i]));
        z[c][i] = counts[i] * scale * (share[i] * z[c][i] - (of_spread + label_weight[i] * hit));
      }
    }
    for (Index i = 0; i < count; ++i) {
      for (Index c = 0; c < classes; ++c) gradient[(first + i) * classes + c] = z[c][i];
    }
  }

  DLPAR_HOST_DEVICE T weight_of(Index c) const { return weights.empty() ? T{1} : weights[c]; }

  ConstValues<B> logits;
  typename B::template Span<const Index> labels;
  ConstValues<B> weights;  ///< Of each class, and then their sum; or none.
  Values<B> losses;
  Values<B> ranks;
  Values<B> gradient;
  Index rows;
  Index classes;
  Index ignored;
  T smoothing;
  T scale;
};

}  // namespace dlpar::detail
