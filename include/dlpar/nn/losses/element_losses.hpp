// Losses on targets of the output's shape, which are means over the elements.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include <dlpar/core/math.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/nn/losses/any_loss.hpp>
#include <dlpar/nn/losses/class_weights.hpp>
#include <dlpar/nn/losses/loss.hpp>

namespace dlpar {
namespace detail {

/// `Rule` has the `loss` of an output and its target, and the `slope` of that. Both are also given
/// the element's place in its sample.
template <Backend B, class Rule>
struct EachElementsLoss {
  using T = typename B::Scalar;
  static constexpr bool is_compute_bound = Rule::is_compute_bound;

  /// A sample's loss is `share` times the sum over its elements. No answer counts as right.
  static void evaluate(B& backend, const LossPass<B, T>& pass, const Rule& rule, T share) {
    const EachElementsLoss terms{rule, pass.output, pass.targets, pass.width, share};
    backend.reduce_rows(pass.width, terms, Sum{}, T{}, pass.losses);
    backend.for_each(pass.samples, Fill<Values<B>>{pass.ranks, infinite<T>()});
    backend.for_each_cell({1, pass.gradient.empty() ? 0 : pass.samples, pass.width},
                          Derivative{terms, pass.gradient, pass.scale * share});
  }

  static void evaluate(B& backend, const LossPass<B, T>& pass, const Rule& rule) {
    evaluate(backend, pass, rule, 1 / static_cast<T>(pass.width));
  }

  DLPAR_HOST_DEVICE T operator()(Index sample, Index i) const {
    return share * rule.loss(outputs[sample * width + i], targets[sample * width + i], i);
  }

  struct Derivative {
    static constexpr bool is_compute_bound = Rule::is_compute_bound;
    static constexpr bool changes_each_step = true;

    EachElementsLoss terms;
    Values<B> gradient;
    T scale;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      gradient[c.index] =
          scale * terms.rule.slope(terms.outputs[c.index], terms.targets[c.index], c.column);
    }
  };

  Rule rule;
  ConstValues<B> outputs;
  ConstValues<B> targets;
  Index width;
  T share;
};

struct SquareRule {
  static constexpr bool is_compute_bound = false;
  template <std::floating_point T>
  DLPAR_HOST_DEVICE static T loss(T y, T target, Index /*i*/) {
    return (y - target) * (y - target);
  }
  template <std::floating_point T>
  DLPAR_HOST_DEVICE static T slope(T y, T target, Index /*i*/) {
    return 2 * (y - target);
  }
};

struct AbsoluteRule {
  static constexpr bool is_compute_bound = false;
  template <std::floating_point T>
  DLPAR_HOST_DEVICE static T loss(T y, T target, Index /*i*/) {
    return std::abs(y - target);
  }
  template <std::floating_point T>
  DLPAR_HOST_DEVICE static T slope(T y, T target, Index /*i*/) {
    return static_cast<T>(static_cast<int>(y > target) - static_cast<int>(y < target));
  }
};

template <std::floating_point T>
struct HuberRule {
  static constexpr bool is_compute_bound = false;
  T delta;
  DLPAR_HOST_DEVICE T loss(T y, T target, Index i) const {
    const T clipped = slope(y, target, i);
    return clipped * (y - target - clipped / 2);
  }
  DLPAR_HOST_DEVICE T slope(T y, T target, Index /*i*/) const {
    const T error = y - target;
    const T raised = error < -delta ? -delta : error;
    return delta < raised ? delta : raised;
  }
};

/// With p the weight of a positive: (1 - t) z + (1 + (p - 1) t) log(1 + exp(-z)).
template <Backend B>
struct BinaryRule {
  using T = typename B::Scalar;
  static constexpr bool is_compute_bound = true;
  ConstValues<B> pos_weight;

  DLPAR_HOST_DEVICE T loss(T z, T target, Index i) const {
    // Both terms are positive, so nothing cancels where the answer is sure.
    const T size = std::abs(z);
    const T tail = softplus(-size);
    return (1 - target) * (tail + (size + z) / 2) +
           pos_weight[i] * target * (tail + (size - z) / 2);
  }
  DLPAR_HOST_DEVICE T slope(T z, T target, Index i) const {
    const T positive = pos_weight[i] * target;
    return (1 - target + positive) * math::sigmoid(z) - positive;
  }

  struct IsWrong {
    ConstValues<B> z;
    ConstValues<B> targets;
    Index width;
    DLPAR_HOST_DEVICE T operator()(Index sample, Index i) const {
      const Index at = sample * width + i;
      const auto is_yes = static_cast<int>(targets[at] > T{0.5});
      return static_cast<T>(
          1 - ((is_yes & static_cast<int>(z[at] > 0)) | (~is_yes & static_cast<int>(z[at] <= 0))));
    }
  };

  /// From how many answers are wrong.
  struct Rank {
    Values<B> ranks;
    DLPAR_HOST_DEVICE void operator()(Index n) const {
      ranks[n] = ranks[n] > 0 ? infinite<T>() : T{};
    }
  };
};

struct ProductRule {
  static constexpr bool is_compute_bound = false;
  template <std::floating_point T>
  DLPAR_HOST_DEVICE static T loss(T y, T target, Index /*i*/) {
    return y * target;
  }
  template <std::floating_point T>
  DLPAR_HOST_DEVICE static T slope(T /*y*/, T target, Index /*i*/) {
    return target;
  }
};

template <class Rule>
struct PlainElementLoss {
  static constexpr bool has_accuracy = false;
  template <class Scalar>
  using Target = Scalar;

  static constexpr Shape target_shape(const Shape& output) { return output; }

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, typename B::Scalar>& pass) const {
    EachElementsLoss<B, Rule>::evaluate(backend, pass, {});
  }
};

/// The dot product of output and target.
struct Projection : PlainElementLoss<ProductRule> {
  template <Backend B>
  void evaluate(B& backend, const LossPass<B, typename B::Scalar>& pass) const {
    EachElementsLoss<B, ProductRule>::evaluate(backend, pass, {}, 1);
  }
};

}  // namespace detail

/// PyTorch's `MSELoss`.
struct MeanSquaredError : detail::PlainElementLoss<detail::SquareRule> {
  static constexpr std::string_view name = "MeanSquaredError";
};

/// PyTorch's `L1Loss`.
struct L1Loss : detail::PlainElementLoss<detail::AbsoluteRule> {
  static constexpr std::string_view name = "L1Loss";
};

/// PyTorch's `HuberLoss`.
struct HuberLoss {
  static constexpr std::string_view name = "HuberLoss";
  static constexpr bool has_accuracy = false;
  template <class Scalar>
  using Target = Scalar;

  double delta = 1;

  std::string settings() const { return detail::list_settings({{"delta", delta}}); }

  constexpr Shape target_shape(const Shape& output) const {
    if (!(delta > 0)) throw Error("HuberLoss: delta must be positive");
    return output;
  }

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, typename B::Scalar>& pass) const {
    using T = typename B::Scalar;
    detail::EachElementsLoss<B, detail::HuberRule<T>>::evaluate(backend, pass,
                                                                {static_cast<T>(delta)});
  }
};

/// PyTorch's `BCEWithLogitsLoss`: each output is a logit, and its target is from 0 to 1. A flat
/// sample counts as right if all its answers are.
struct BCEWithLogitsLoss {
  static constexpr std::string_view name = "BCEWithLogitsLoss";
  template <class Scalar>
  using Target = Scalar;

  std::vector<double> pos_weight = {};  ///< Of the positive targets, for each class or channel.

  std::string settings() const { return detail::words_for_weights("pos_weight=", pos_weight); }

  Shape target_shape(const Shape& output) const {
    if (!pos_weight.empty()) detail::check_weights("pos_weight", pos_weight, output);
    return output;
  }

  template <std::floating_point T>
  static void check_target(const Shape& /*output*/, std::span<const T> targets) {
    int wrong = 0;  // Without a branch, so that the loop is vectorised.
    const auto is_wrong = [](T target) {
      return static_cast<int>(!((target >= 0) & (target <= 1)));
    };
    for (const T target : targets) wrong |= is_wrong(target);
    if (wrong != 0)
      throw Error(
          detail::text("target ", *std::ranges::find_if(targets, is_wrong), " is not from 0 to 1"));
  }

  /// One for each output.
  std::vector<double> constants(const Shape& output) const {
    std::vector<double> weights(output.elements(), 1);
    const Index classes = std::ssize(pos_weight);
    for (Index i = 0; i < std::ssize(weights) && classes > 0; ++i)
      weights[i] =
          pos_weight[detail::is_sequence(output) ? i % classes : i / (output.elements() / classes)];
    return weights;
  }

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, typename B::Scalar>& pass) const {
    using Rule = detail::BinaryRule<B>;
    detail::EachElementsLoss<B, Rule>::evaluate(backend, pass, {pass.constants});
    backend.reduce_rows(pass.width, typename Rule::IsWrong{pass.output, pass.targets, pass.width},
                        detail::Sum{}, typename B::Scalar{}, pass.ranks);
    backend.for_each(pass.samples, typename Rule::Rank{pass.ranks});
  }

  // For the library.
  static void complete(detail::AnyLoss& any, const Shape& output) {
    any.has_accuracy = output.rank() == 1;
    any.judged[0].labels = detail::JudgedOutput::Labels::yes_or_no;
  }
};

/// Its target is the gradient of the output, as for PyTorch's `output.backward(gradient)`.
struct OutputGradient : detail::Projection {
  static constexpr std::string_view name = "OutputGradient";

  // For the library.
  static void complete(detail::AnyLoss& any, const Shape& /*output*/) { any.is_sum = true; }
};

}  // namespace dlpar
