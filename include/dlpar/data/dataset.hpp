// A dataset hands out one sample at a time, by index, in PyTorch's order of elements. Workers
// call it at the same time, and each asks only for its own samples.
#pragma once

#include <concepts>
#include <span>

#include <dlpar/core/shape.hpp>

namespace dlpar {

/// Enough to predict from. Optional:
///   void read_input(Index, std::span<Scalar>, Random) const;    in training, for augmentation
///   static constexpr bool reads_slowly;                         then it is read in the background
///   std::string identity(Index) const;                          stands for a sample in a digest
template <class D, class Scalar>
concept InputsOf = requires(const D& data, Index sample, std::span<Scalar> input) {
  { data.size() } -> std::convertible_to<Index>;
  { data.input_shape() } -> std::convertible_to<Shape>;
  data.read_input(sample, input);
};

/// Enough to train on. `Target` is the loss's: `Index` for class numbers. Optional:
///   const std::vector<std::string>& class_names() const;        then labels are matched by name
template <class D, class Scalar, class Target>
concept DatasetOf =
    InputsOf<D, Scalar> && requires(const D& data, Index sample, std::span<Target> target) {
      { data.target_shape() } -> std::convertible_to<Shape>;
      data.read_target(sample, target);
    };

}  // namespace dlpar
