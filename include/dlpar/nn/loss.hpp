#pragma once

#include <concepts>
#include <span>

#include <dlpar/backend/backend.hpp>

namespace dlpar {

/// One worker's samples, with outputs in PyTorch's order. It may have none.
template <Backend B, class Target>
struct LossPass {
  Index samples = 0;
  Index outputs = 0;  ///< Of one sample.
  ConstValues<B> output;
  typename B::template Span<const Target> targets;
  Values<B> losses;   ///< To write, for each sample.
  Values<B> hits;     ///< To write, for each sample: 1 if it counts as right, else 0.
  Values<B> scratch;  ///< One scalar for each sample.
  /// To write, unless it is empty: the derivative of each sample's loss, times `scale`.
  Values<B> gradient;
  typename B::Scalar scale = 1;  ///< One over the batch of all workers.
};

/// Required:
///   template <class Scalar> using Target;                  the type of a target's elements
///   Shape target_shape(const Shape& output) const;         of one sample; throws ShapeError
///   template <Backend B> void evaluate(B&, const LossPass<B, Target<B::Scalar>>&) const;
/// Optional:
///   void check_target(const Shape& output, std::span<const Target>) const;      throws Error
template <class L, class B>
concept LossFor = requires(const L loss, B backend, Shape output,
                           LossPass<B, typename L::template Target<typename B::Scalar>> pass) {
  { loss.target_shape(output) } -> std::same_as<Shape>;
  loss.evaluate(backend, pass);
};

}  // namespace dlpar
