#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include <dlpar/nn/losses/softmax_cross_entropy.hpp>

namespace dlpar {

/// PyTorch's `CrossEntropyLoss` on [tokens, classes], with a label for each token. It is the mean
/// over the counted tokens of the whole batch, however that is divided.
struct TokenCrossEntropy {
  static constexpr std::string_view name = "TokenCrossEntropy";
  template <class Scalar>
  using Target = Index;
  static constexpr bool takes_split_outputs = true;

  Index ignore_index = -100;  ///< Tokens with this label are not counted.
  double label_smoothing = 0;

  std::string settings() const {
    return detail::list_settings(
        {{"ignore_index", ignore_index}, {"label_smoothing", label_smoothing}});
  }

  constexpr Shape target_shape(const Shape& output) const {
    if (output.rank() != 2)
      throw ShapeError(
          detail::text("TokenCrossEntropy needs an output of [tokens, classes], not ", output));
    return SoftmaxCrossEntropy{label_smoothing}.target_shape({output[1]}).batched(output[0]);
  }

  void check_target(const Shape& output, std::span<const Index> labels) const {
    const Index classes = output[1];
    for (const Index label : labels) {
      if ((label >= 0 && label < classes) || label == ignore_index) continue;
      throw Error(detail::text("label ", label, " is neither a class from 0 to ", classes - 1,
                               " nor the ignore_index, ", ignore_index));
    }
  }

  Index count_tokens(std::span<const Index> labels) const {
    return std::ssize(labels) - std::count(labels.begin(), labels.end(), ignore_index);
  }

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, Index>& pass) const {
    detail::Logits<B>(backend, pass, label_smoothing, ignore_index)
        .template evaluate<detail::Softmax>(backend, pass);
  }
};

}  // namespace dlpar
