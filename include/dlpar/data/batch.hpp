#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>

#include <dlpar/backend/byte_scale.hpp>
#include <dlpar/core/random.hpp>
#include <dlpar/data/dataset.hpp>
#include <dlpar/tensor/view.hpp>

namespace dlpar {
namespace detail {

template <class Stored, std::floating_point Scalar>
void divide_into(TensorView<const Stored> stored, double divisor, Scalar* next) {
  if (std::same_as<Stored, Scalar> && divisor == 1 && stored.contiguous()) {
    std::copy_n(reinterpret_cast<const Scalar*>(stored.data()), stored.size(), next);
    return;
  }
  stored.for_each([next, by = static_cast<Scalar>(divisor)](Stored value) mutable {
    *next++ = static_cast<Scalar>(value) / by;
  });
}

#ifdef DLPAR_COMPILED
// So that pixels are read at full speed in a Debug build.
extern template void divide_into(TensorView<const std::uint8_t>, double, float*);
extern template void divide_into(TensorView<const std::uint8_t>, double, double*);
#endif

}  // namespace detail

/// Borrows inputs of shape [samples, ...]. They are divided by `divisor` as they are read.
template <class Stored>
class InputBatch {
 public:
  template <Borrowable X>
    requires TensorOf<X, Stored>
  explicit InputBatch(X&& inputs, double divisor = 1) : inputs_(inputs.view()), divisor_(divisor) {
    if (inputs_.shape().rank() == 0) throw ShapeError("a batch needs a first axis of samples");
    if (divisor == 0) throw Error("a batch cannot be divided by 0");
  }

  TensorView<const Stored> inputs() const { return inputs_; }
  double divisor() const { return divisor_; }
  Index size() const { return inputs_.shape()[0]; }
  Shape input_shape() const { return inputs_.shape().without_first(); }

  template <std::floating_point Scalar>
  void read_input(Index sample, std::span<Scalar> input) const {
    detail::divide_into(inputs_[sample], divisor_, input.data());
  }

  // For the library.
  using ByteReader = InputBatch;
  std::optional<detail::ByteScale> byte_scale() const { return detail::ByteScale{divisor_}; }
  void read_bytes(Index sample, std::span<std::uint8_t> bytes,
                  std::optional<Random> /*random*/) const
    requires std::same_as<Stored, std::uint8_t>
  {
    const TensorView<const Stored> stored = inputs_[sample];
    if (stored.contiguous()) return void(std::copy_n(stored.data(), stored.size(), bytes.data()));
    stored.for_each([next = bytes.data()](Stored value) mutable { *next++ = value; });
  }

 private:
  TensorView<const Stored> inputs_;
  double divisor_;
};

/// A dataset that borrows its inputs and targets: `Batch{images, labels}`.
template <class Stored, class StoredTarget>
class Batch : public InputBatch<Stored> {
 public:
  template <Borrowable X, Borrowable Y>
    requires TensorOf<X, Stored> && TensorOf<Y, StoredTarget>
  Batch(X&& inputs, Y&& targets, double divisor = 1)
      : InputBatch<Stored>(inputs, divisor), targets_(targets.view()) {
    if (targets.shape().rank() == 0 || targets.shape()[0] != this->size()) {
      throw ShapeError(detail::text("inputs ", inputs.shape(), " and targets ", targets.shape(),
                                    " differ in their number of samples"));
    }
  }

  TensorView<const StoredTarget> targets() const { return targets_; }
  Shape target_shape() const { return targets_.shape().without_first(); }

  /// Real numbers are not rounded to class numbers.
  template <class Target>
    requires(std::floating_point<Target> || std::integral<StoredTarget>)
  void read_target(Index sample, std::span<Target> target) const {
    targets_[sample].for_each([next = target.data()](StoredTarget value) mutable {
      *next++ = static_cast<Target>(value);
    });
  }

  // For the library.
  using ByteReader = Batch;

 private:
  TensorView<const StoredTarget> targets_;
};

template <Borrowable X>
InputBatch(X&&, double = 1) -> InputBatch<ElementOf<X>>;
template <Borrowable X, Borrowable Y>
Batch(X&&, Y&&, double = 1) -> Batch<ElementOf<X>, ElementOf<Y>>;

}  // namespace dlpar
