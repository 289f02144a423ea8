// A loss without its type.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include <dlpar/backend/typed_backend.hpp>
#include <dlpar/core/settings.hpp>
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
  Index terms;  ///< The scale is `stands_for` over this.
  int stands_for;
  FunctionRef<void(const Buffer&, Combine)> combine;
};

struct AnyLoss {
  Shape target_shape;
  Index target_bytes = 0;  ///< Of a sample.
  bool takes_split_outputs = false;
  bool has_accuracy = false;
  std::string description = {};
  std::function<void(AnyBackend&, const AnyLossPass&)> evaluate = {};
  std::function<void(std::span<const std::byte>)> check = {};  ///< May be empty.
  std::function<Index(std::span<const std::byte>)> count_tokens =
      {};  ///< Of a loss for each token.
};

template <Backend B, class Target>
LossPass<B, Target> with_type(const AnyLossPass& pass,
                              FunctionRef<void(Values<B>, Combine)> combine) {
  using T = typename B::Scalar;
  return {pass.samples,
          pass.width,
          pass.outputs,
          typed<B>(pass.output),
          typed<B, const Target>(pass.targets),
          typed<B>(pass.losses),
          typed<B>(pass.ranks),
          typed<B>(pass.scratch),
          typed<B>(pass.gradient),
          static_cast<T>(pass.stands_for) / static_cast<T>(pass.terms),
          combine};
}

template <class Target>
std::span<const Target> targets_in(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const Target*>(bytes.data()), bytes.size() / sizeof(Target)};
}

/// For a network with this `output`.
template <Backend B, LossFor<B> L>
AnyLoss erase_loss(const L& loss, const Shape& output) {
  using Target = typename L::template Target<typename B::Scalar>;
  AnyLoss any{loss.target_shape(output)};
  any.target_bytes = any.target_shape.elements() * static_cast<Index>(sizeof(Target));
  any.takes_split_outputs = requires { requires L::takes_split_outputs; };
  any.has_accuracy = !requires { requires !L::has_accuracy; };
  any.description = name_and_settings_of(loss);
  any.evaluate = [loss](AnyBackend& backend, const AnyLossPass& pass) {
    const auto combine = [&](Values<B> values, Combine how) {
      pass.combine(Buffer::of(values), how);
    };
    loss.evaluate(native<B>(backend), with_type<B, Target>(pass, combine));
  };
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
    any.count_tokens = [loss](std::span<const std::byte> bytes) {
      return loss.count_tokens(targets_in<Target>(bytes));
    };
  }
  return any;
}

}  // namespace dlpar::detail
