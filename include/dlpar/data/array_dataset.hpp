#pragma once

#include <memory>
#include <utility>

#include <dlpar/data/batch.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {

/// A dataset in memory that owns its tensors. Copies and slices share them.
template <class Stored, class StoredTarget>
class ArrayDataset : public Batch<Stored, StoredTarget> {
  using Borrowed = Batch<Stored, StoredTarget>;

 public:
  /// Inputs are divided by `divisor` as they are read, so pixels can stay bytes.
  ArrayDataset(Tensor<Stored> inputs, Tensor<StoredTarget> targets, double divisor = 1)
      : ArrayDataset(std::make_shared<const Arrays>(std::move(inputs), std::move(targets)),
                     divisor) {}

  /// Some of the samples: a batch for `step`, or a validation split.
  ArrayDataset slice(Range samples) const {
    return {Borrowed(this->inputs().slice(0, samples), this->targets().slice(0, samples),
                     this->divisor()),
            arrays_};
  }

  // For the library.
  using ByteReader = ArrayDataset;

 private:
  using Arrays = std::pair<Tensor<Stored>, Tensor<StoredTarget>>;

  ArrayDataset(const std::shared_ptr<const Arrays>& arrays, double divisor)
      : ArrayDataset(Borrowed(arrays->first, arrays->second, divisor), arrays) {}
  ArrayDataset(const Borrowed& part, std::shared_ptr<const Arrays> arrays)
      : Borrowed(part), arrays_(std::move(arrays)) {}

  std::shared_ptr<const Arrays> arrays_;
};

}  // namespace dlpar
