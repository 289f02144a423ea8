// Compares the outputs of samples with their labels, on the host.
#pragma once

#include <optional>
#include <span>

#include <dlpar/core/finite.hpp>
#include <dlpar/nn/losses/any_loss.hpp>
#include <dlpar/nn/metrics/confusion.hpp>

namespace dlpar::detail {

class ConfusionCounter {
  using Labels = JudgedOutput::Labels;

 public:
  ConfusionCounter(const JudgedOutput& judged, NumberType target_type)
      : judged_(judged),
        target_type_(target_type),
        classes_(features_of(judged.output.shape)),
        positions_(judged.output.shape.elements() / classes_),
        // One logit stands for two classes.
        confusion_(is_binary() ? 2 : classes_,
                   is_binary() || judged.labels == Labels::class_numbers) {
    if (judged.labels == Labels::none)
      throw Error("confusion: the loss takes neither class numbers nor targets of yes or no");
  }

  /// All outputs and all targets of one sample.
  void add(const Buffer& outputs, std::span<std::byte> targets) {
    const Buffer labels{targets.data(), std::ssize(targets) / target_type_.size, target_type_};
    const auto target = [&](Index i) {
      i += judged_.first_target;
      return labels.holds<Index>() ? static_cast<double>(labels.as<Index>()[i])
                                   : real_at(labels, i);
    };
    for (Index p = 0; p < positions_; ++p) {
      if (judged_.labels == Labels::class_numbers) {
        const auto label = static_cast<Index>(target(p));
        if (label != judged_.ignored) confusion_.add(checked(label), largest(outputs, p));
        continue;
      }
      for (Index c = 0; c < classes_; ++c) {
        const double logit = real_at(outputs, judged_.first_output + place(p, c));
        confusion_.add(class_if(target(place(p, c)) > 0.5, c),
                       is_nan(logit) ? std::nullopt : class_if(logit > 0, c));
      }
    }
  }

  Confusion& confusion() { return confusion_; }

 private:
  bool is_binary() const { return judged_.labels == Labels::yes_or_no && classes_ == 1; }

  Index place(Index position, Index c) const {
    return is_sequence(judged_.output.shape) ? position * classes_ + c : c * positions_ + position;
  }

  std::optional<Index> class_if(bool holds, Index c) const {
    if (is_binary()) return holds ? 1 : 0;
    return holds ? std::optional(c) : std::nullopt;
  }

  /// A user's loss need not check its labels.
  Index checked(Index label) const {
    if (label >= 0 && label < classes_) return label;
    throw Error(text("confusion: label ", label, " is not a class from 0 to ", classes_ - 1));
  }

  /// Of equal logits the first; and none if one is NaN.
  std::optional<Index> largest(const Buffer& outputs, Index position) const {
    Index best = 0;
    double most = 0;
    for (Index c = 0; c < classes_; ++c) {
      const double logit = real_at(outputs, judged_.first_output + place(position, c));
      if (is_nan(logit)) return std::nullopt;
      if (c > 0 && logit <= most) continue;
      best = c;
      most = logit;
    }
    return best;
  }

  const JudgedOutput& judged_;
  NumberType target_type_;
  Index classes_;
  Index positions_;
  Confusion confusion_;
};

}  // namespace dlpar::detail
