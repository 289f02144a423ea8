// loss = log(sum of exp(z)) - z[label], with the largest logit taken out first.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include <dlpar/core/math.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/nn/losses/any_loss.hpp>
#include <dlpar/nn/losses/class_weights.hpp>
#include <dlpar/nn/losses/classification.hpp>
#include <dlpar/nn/losses/few_classes.hpp>

namespace dlpar {

namespace detail {

struct Softmax {
  template <class Z>
  DLPAR_HOST_DEVICE static auto term(const Z& z, Index n, Index c) {
    return math::exp(z(n, c) - z.largest[n]);
  }
  template <class Z>
  DLPAR_HOST_DEVICE static auto probability(const Z& z, Index n, Index c) {
    return term(z, n, c) / z.sums[n];
  }
  template <class Z>
  DLPAR_HOST_DEVICE static auto loss(const Z& z, Index n) {
    return std::log(z.sums[n]) - (z.of_label[n] - z.largest[n]);
  }
};

}  // namespace detail

/// PyTorch's `CrossEntropyLoss`, on logits and class numbers. A sequence, [tokens, classes], has a
/// label for each token, and an image, [classes, height, width], one for each pixel. It is the mean
/// over the counted labels of the whole batch, however that is divided.
struct SoftmaxCrossEntropy {
  static constexpr std::string_view name = "SoftmaxCrossEntropy";
  template <class Scalar>
  using Target = Index;
  static constexpr bool takes_split_outputs = true;

  double label_smoothing = 0;
  /// The label that is not counted. By default -100 for tokens and pixels, and else none.
  std::optional<Index> ignore_index = std::nullopt;
  std::vector<double> weight = {};  ///< Of each class.

  std::string settings() const {
    std::string words = detail::list_settings({{"label_smoothing", label_smoothing}});
    if (ignore_index) words += detail::text(" ignore_index=", *ignore_index);
    return words + detail::words_for_weights(" weight=", weight);
  }

  constexpr Shape target_shape(const Shape& output) const {
    if (!(label_smoothing >= 0 && label_smoothing <= 1))
      throw Error("label_smoothing must be from 0 to 1");
    if (output.rank() == 0 || output.rank() > 3)
      throw ShapeError(detail::text(
          "SoftmaxCrossEntropy needs a flat output, a sequence or an image, not ", output));
    if (!weight.empty()) detail::check_weights("weight", weight, output);
    return output.rank() == 2 ? Shape{output[0]} : output.without_first();
  }

  void check_target(const Shape& output, std::span<const Index> labels) const {
    const Index classes = detail::features_of(output);
    const std::optional<Index> ignored = ignored_in(output);
    for (const Index label : labels) {
      if ((label >= 0 && label < classes) || label == ignored) continue;
      if (!ignored)
        throw Error(detail::text("label ", label, " is not a class from 0 to ", classes - 1));
      throw Error(detail::text("label ", label, " is neither a class from 0 to ", classes - 1,
                               " nor the ignore_index, ", *ignored));
    }
  }

  std::vector<double> constants(const Shape& /*output*/) const {
    std::vector<double> all = weight;
    if (!all.empty()) all.push_back(std::accumulate(weight.begin(), weight.end(), 0.0));
    return all;
  }

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, Index>& pass) const {
    const Index ignored = ignore_index.value_or(usually_ignored);
    if (detail::FewClasses<B>::suits(pass))
      return detail::FewClasses<B>::evaluate(backend, pass, label_smoothing, ignored);
    const detail::Logits<B> logits(backend, pass, label_smoothing, ignored);
    if (pass.constants.empty()) return logits.template evaluate<detail::Softmax>(backend, pass);
    logits.template evaluate<detail::Softmax, true>(backend, pass);
  }

  // For the library.
  void complete(detail::AnyLoss& any, const Shape& output) const {
    const std::optional<Index> ignored = any.judged[0].ignored = ignored_in(output);
    any.positions = output.rank() > 1 ? detail::rows_in(output) : 0;
    if (!ignored && weight.empty()) return;
    any.count = [ignored](std::span<const std::byte> bytes) {
      const std::span<const Index> labels = detail::targets_in<Index>(bytes);
      return std::ssize(labels) -
             std::count(labels.begin(), labels.end(), ignored.value_or(usually_ignored));
    };
    if (weight.empty()) return;
    any.is_weighted = true;
    any.totals = 2;
    any.add_to_totals = [ignored, of_class = weight](std::span<const std::byte> bytes,
                                                     std::span<double> totals) {
      for (const Index label : detail::targets_in<Index>(bytes)) {
        if (label == ignored) continue;
        ++totals[0];
        totals[1] += of_class[label];
      }
    };
  }

 private:
  static constexpr Index usually_ignored = -100;

  std::optional<Index> ignored_in(const Shape& output) const {
    return output.rank() > 1 ? ignore_index.value_or(usually_ignored) : ignore_index;
  }
};

}  // namespace dlpar
