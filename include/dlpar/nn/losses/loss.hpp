#pragma once

#include <concepts>

#include <span>

#include <dlpar/backend/backend.hpp>

namespace dlpar {
namespace detail {
inline constexpr Index loss_scratch_per_sample = 5;
}  // namespace detail

/// Some samples, with outputs in PyTorch's order. There may be none. To a loss for each token or
/// pixel, each of those is a sample, and its `gradient` may be the memory of its `output`.
template <Backend B, class Target>
struct LossPass {
  static constexpr Index scratch_per_sample = detail::loss_scratch_per_sample;

  Index samples = 0;
  Index width = 0;  ///< Of the whole output of a sample.
  Range outputs;    ///< Those of a sample that are here: all, unless the loss takes split outputs.
  ConstValues<B> output;
  typename B::template Span<const Target> targets;
  Values<B> losses;  ///< To write, for each sample.
  /// To write, for each sample: how many answers come before the right one. 0 counts as right;
  /// infinity never counts.
  Values<B> ranks;
  Values<B> scratch;
  /// To write, unless it is empty: the derivative of each sample's loss, times `scale`.
  Values<B> gradient;
  typename B::Scalar scale = 1;  ///< One over the batch, or the counted tokens, of all workers.
  /// Collective among the workers that hold the other outputs of these samples; in place.
  FunctionRef<void(Values<B>, Combine)> combine;
  ConstValues<B> constants = {};  ///< Those that the loss has asked for.
  bool is_split = false;          ///< Whether `combine` has anyone to combine with.
};

/// Required:
///   template <class Scalar> using Target;                  the type of a target's elements
///   Shape target_shape(const Shape& output) const;         of one sample; throws ShapeError
///   template <Backend B> void evaluate(B&, const LossPass<B, Target<B::Scalar>>&) const;
/// Optional:
///   void check_target(const Shape& output, std::span<const Target>) const;      throws Error
///   std::vector<double> constants(const Shape& output) const;       such as weights of classes
///   static constexpr bool takes_split_outputs;             then it uses `combine`
///   Index count_tokens(std::span<const Target>) const;     makes it a loss for each token
///   static constexpr bool has_accuracy;                    false if `ranks` mean nothing
///   static constexpr std::string_view name;                these two are compared between workers
///   std::string settings() const;                          and with a checkpoint
template <class L, class B>
concept LossFor = requires(const L loss, B backend, Shape output,
                           LossPass<B, typename L::template Target<typename B::Scalar>> pass) {
  { loss.target_shape(output) } -> std::same_as<Shape>;
  loss.evaluate(backend, pass);
};

}  // namespace dlpar
