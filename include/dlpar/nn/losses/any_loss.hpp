// A loss without its type.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <dlpar/backend/typed_backend.hpp>
#include <dlpar/core/field.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/nn/losses/loss.hpp>

namespace dlpar::detail {

/// Like `LossPass`.
struct AnyLossPass {
  Index samples;
  Index width;
  Range outputs;
  Buffer output;
  Buffer targets;
  Buffer losses;
  Buffer ranks;
  Buffer scratch;
  Buffer gradient;
  /// Of the whole batch: its samples, and then the loss's `totals`.
  std::span<const double> totals;
  int stands_for;  ///< A factor on the gradient.
  FunctionRef<void(const Buffer&, Combine)> combine;
  std::optional<Index> only_output = std::nullopt;  ///< Among the loss's `judged`.
  bool is_split = false;
};

/// An output that a loss compares with a target.
struct JudgedOutput {
  enum class Labels : std::uint8_t { none, class_numbers, yes_or_no };

  Field output;
  Labels labels = Labels::none;
  std::optional<Index> ignored = std::nullopt;
  bool has_accuracy = false;
  // Where they begin among all of a sample's.
  Index first_output = 0;
  Index first_target = 0;
  /// Like `AnyLoss::count`, from all targets of some samples. Only a term of a sum has one.
  std::function<Index(std::span<const std::byte>)> count = {};
};

struct AnyLoss {
  /// By what the sum of a batch's losses is divided.
  double divisor(std::span<const double> of_batch) const {
    if (is_sum) return 1;
    return of_batch[totals] > 0 ? of_batch[totals] : 1;
  }

  /// `Metrics` divide by what is counted, so the losses are first multiplied by this.
  double reported_factor(std::span<const double> of_batch) const {
    return is_weighted && count ? of_batch[1] / divisor(of_batch) : 1;
  }

  Shape target_shape;
  Index target_bytes = 0;  ///< Of a sample.
  NumberType target_type = {};
  std::vector<Field> targets = {};
  std::vector<JudgedOutput> judged = {};
  bool takes_split_outputs = false;
  bool has_accuracy = false;
  Index positions = 0;  ///< The tokens or pixels of a sample, if each has a loss.
  Index scratch = loss_scratch_per_sample;
  bool is_sum = false;  ///< And no mean.
  std::string description = {};
  std::function<void(AnyBackend&, const AnyLossPass&)> evaluate = {};
  std::function<void(std::span<const std::byte>)> check = {};  ///< May be empty.
  /// How many of these targets are not ignored. It may be empty.
  std::function<Index(std::span<const std::byte>)> count = {};
  /// Sums over the targets of a batch, which its first backward pass must already know. A single
  /// loss has their count and then their weight, or just the first, or neither.
  Index totals = 0;
  std::function<void(std::span<const std::byte>, std::span<double>)> add_to_totals = {};
  bool is_weighted = false;  ///< Then they are needed to report the loss too.
};

template <class Target>
std::span<const Target> targets_in(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const Target*>(bytes.data()), bytes.size() / sizeof(Target)};
}

/// A loss with its constants, which go to the back end when it first runs.
template <Backend B, LossFor<B> L>
class BoundLoss {
  using T = typename B::Scalar;

 public:
  BoundLoss(const L& loss, const Shape& output, AnyLoss facts)
      : loss_(loss), facts_(std::move(facts)) {
    if constexpr (requires { loss.constants(output); }) constants_ = loss.constants(output);
  }

  void operator()(AnyBackend& backend, const AnyLossPass& pass) {
    if (!stored_.owner && !constants_.empty()) {
      stored_ = backend.allocate(std::ssize(constants_), backend.scalar);
      backend.write(stored_.buffer, [&](const Buffer& host) {
        std::ranges::transform(constants_, host.as<T>().begin(),
                               [](double value) { return static_cast<T>(value); });
      });
    }
    const auto combine = [&](Values<B> values, Combine how) {
      pass.combine(Buffer::of(values), how);
    };
    using Target = typename L::template Target<T>;
    const T scale = static_cast<T>(pass.stands_for) / static_cast<T>(facts_.divisor(pass.totals));
    loss_.evaluate(
        native<B>(backend),
        LossPass<B, Target>{pass.samples, pass.width, pass.outputs, typed<B>(pass.output),
                            typed<B, const Target>(pass.targets), typed<B>(pass.losses),
                            typed<B>(pass.ranks), typed<B>(pass.scratch), typed<B>(pass.gradient),
                            scale, combine, typed<B>(stored_.buffer), pass.is_split});
  }

 private:
  L loss_;
  AnyLoss facts_;
  std::vector<double> constants_;
  Memory stored_;
};

/// For a network with this `output`.
template <Backend B, LossFor<B> L>
AnyLoss erase_loss(const L& loss, const Shape& output) {
  using Target = typename L::template Target<typename B::Scalar>;
  AnyLoss any{loss.target_shape(output)};
  any.target_bytes = any.target_shape.elements() * static_cast<Index>(sizeof(Target));
  any.target_type = NumberType::of<Target>();
  any.targets = {{"", any.target_shape}};
  any.takes_split_outputs = requires { requires L::takes_split_outputs; };
  any.has_accuracy = !requires { requires !L::has_accuracy; };
  any.judged = {{{"", output}}};
  any.description = name_and_settings_of(loss);
  if constexpr (requires { loss.check_target(output, std::span<const Target>{}); }) {
    any.check = [loss, output](std::span<const std::byte> bytes) {
      loss.check_target(output, targets_in<Target>(bytes));
    };
  }
  if constexpr (requires { loss.count_tokens(std::span<const Target>{}); }) {
    if (output.rank() != 2 || any.target_shape.rank() == 0 || any.target_shape[0] != output[0])
      throw ShapeError(
          text("a loss for each token needs a sequence and a target for each token, not ", output,
               " and ", any.target_shape));
    any.positions = output[0];
    any.count = [loss](std::span<const std::byte> bytes) {
      return loss.count_tokens(targets_in<Target>(bytes));
    };
  }
  if (std::same_as<Target, Index> && any.target_shape.elements() == rows_in(output) &&
      output.rank() <= 3)
    any.judged[0].labels = JudgedOutput::Labels::class_numbers;
  if constexpr (requires { loss.complete(any, output); }) loss.complete(any, output);
  if (any.count && !any.add_to_totals) {
    any.totals = 1;
    any.add_to_totals = [count = any.count](std::span<const std::byte> bytes,
                                            std::span<double> totals) {
      totals[0] += static_cast<double>(count(bytes));
    };
  }
  any.judged[0].has_accuracy = any.has_accuracy;
  any.evaluate = BoundLoss<B, L>(loss, output, any);
  return any;
}

/// A loss for several outputs erases itself.
template <class L, class B>
concept CombinesLosses = requires(const L loss, Fields outputs) {
  { loss.template erased_for<B>(outputs) } -> std::same_as<AnyLoss>;
};

template <class L, class B>
concept LossOrLosses = LossFor<L, B> || CombinesLosses<L, B>;

template <Backend B, LossOrLosses<B> L>
AnyLoss erase_losses(const L& loss, Fields outputs) {
  if constexpr (CombinesLosses<L, B>) {
    return loss.template erased_for<B>(outputs);
  } else {
    if (outputs.size() > 1)
      throw ShapeError(text("the network has the outputs ", words_for(outputs),
                            "; say which loss is on which, with Losses{LossOn{name, loss}, ...}"));
    AnyLoss any = erase_loss<B>(loss, outputs[0].shape);
    any.judged[0].output = outputs[0];
    any.targets[0].name = outputs[0].name;
    return any;
  }
}

}  // namespace dlpar::detail
