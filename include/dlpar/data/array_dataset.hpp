#pragma once

#include <memory>
#include <utility>

#include <dlpar/data/batch.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {

/// A dataset in memory that owns its tensors. Copies share them.
template <class Stored, class StoredTarget>
class ArrayDataset : public Batch<Stored, StoredTarget> {
 public:
  /// Inputs are divided by `divisor` as they are read, so pixels can stay bytes.
  ArrayDataset(Tensor<Stored> inputs, Tensor<StoredTarget> targets, double divisor = 1)
      : ArrayDataset(std::make_shared<const Arrays>(Arrays{std::move(inputs), std::move(targets), divisor})) {}

  const Tensor<Stored>& inputs() const { return arrays_->inputs; }
  const Tensor<StoredTarget>& targets() const { return arrays_->targets; }

  /// Borrows some samples: a batch for `step`, or a validation split.
  Batch<Stored, StoredTarget> slice(Range samples) const {
    return {inputs().view().slice(0, samples), targets().view().slice(0, samples), arrays_->divisor};
  }

 private:
  struct Arrays {
    Tensor<Stored> inputs;
    Tensor<StoredTarget> targets;
    double divisor;
  };

  explicit ArrayDataset(std::shared_ptr<const Arrays> arrays)
      : Batch<Stored, StoredTarget>(arrays->inputs, arrays->targets, arrays->divisor),
        arrays_(std::move(arrays)) {}

  std::shared_ptr<const Arrays> arrays_;
};

}  // namespace dlpar
