// Datasets that stay in NPY files. A sample is read from the disk when it is asked for, so the
// files may be larger than memory, and a worker touches only its own share.
#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <span>
#include <type_traits>

#include <dlpar/core/compiled.hpp>
#include <dlpar/data/adaptor.hpp>
#include <dlpar/io/file.hpp>
#include <dlpar/io/formats/npy_values.hpp>

namespace dlpar {
namespace detail {

/// The items along the first axis of an NPY file.
class NpyRows {
 public:
  explicit NpyRows(const std::filesystem::path& path);

  Index size() const { return header_.shape[0]; }
  const Shape& row_shape() const { return row_; }

  template <class T>
  void read(Index row, std::span<T> values) const {
    require_sample(row, size());
    require_room(std::ssize(values), row_);
    read_npy_values(file_.path(), header_.type, row * row_.elements(), values,
                    [&](Index first, std::span<std::byte> bytes) { fetch(first, bytes); });
  }

 private:
  /// `first` counts in row-major order.
  void fetch(Index first, std::span<std::byte> bytes) const;

  Index column_major_place(Index row_major_place) const;

  InputFile file_;
  NpyHeader header_;
  Shape row_;
};

}  // namespace detail

namespace io {

/// Inputs of shape [samples, ...], divided by `divisor` as they are read. Copies share the file.
class NpyInputs {
 public:
  static constexpr bool reads_slowly = true;

  explicit NpyInputs(const std::filesystem::path& path, double divisor = 1);

  Index size() const { return inputs_->size(); }
  Shape input_shape() const { return inputs_->row_shape(); }

  template <std::floating_point Scalar>
  void read_input(Index sample, std::span<Scalar> input) const {
    inputs_->read(sample, input);
    if (divisor_ == 1) return;
    const auto divisor = static_cast<Scalar>(divisor_);
    for (Scalar& value : input) value /= divisor;
  }

 private:
  std::shared_ptr<const detail::NpyRows> inputs_;
  double divisor_;
};

/// With targets from a second file.
class NpyDataset : public NpyInputs {
 public:
  NpyDataset(const std::filesystem::path& inputs, const std::filesystem::path& targets,
             double divisor = 1);

  Shape target_shape() const { return targets_->row_shape(); }

  template <class Target>
    requires std::is_arithmetic_v<Target>
  void read_target(Index sample, std::span<Target> target) const {
    targets_->read(sample, target);
  }

 private:
  std::shared_ptr<const detail::NpyRows> targets_;
};

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/datasets/npy_dataset_impl.hpp>
#endif
