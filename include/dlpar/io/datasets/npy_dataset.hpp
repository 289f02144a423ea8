// Datasets that stay in NPY files. A sample is read from the disk when it is asked for, so the
// files may be larger than memory, and a worker touches only its own share.
#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <type_traits>

#include <dlpar/data/adaptor.hpp>
#include <dlpar/io/formats/npy_values.hpp>

namespace dlpar {
namespace detail {

/// The items along the first axis of an NPY file.
class NpyRows {
 public:
  explicit NpyRows(const std::filesystem::path& path) : file_(path) {
    FileStream stream(path);
    header_ = read_npy_header(path, stream);
    if (header_.shape.rank() == 0) reject_file(path, "holds one number, not an axis of samples");
    if (header_.data_start + header_.data_bytes() != file_.size()) {
      reject_file(path, "goes on after the ", header_.shape, " values that its header promises");
    }
    row_ = header_.shape.without_first();
  }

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
  void fetch(Index first, std::span<std::byte> bytes) const {
    const Index width = header_.type.bytes;
    if (header_.is_row_major()) return file_.read(header_.data_start + first * width, bytes);
    for (Index i = 0; i * width < std::ssize(bytes); ++i) {
      file_.read(header_.data_start + column_major_place(first + i) * width,
                 bytes.subspan(i * width, width));
    }
  }

  Index column_major_place(Index row_major_place) const {
    Index place = 0;
    for (int axis = header_.shape.rank() - 1; axis >= 0; --axis) {
      place = place * header_.shape[axis] + row_major_place % header_.shape[axis];
      row_major_place /= header_.shape[axis];
    }
    return place;
  }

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

  explicit NpyInputs(const std::filesystem::path& path, double divisor = 1)
      : inputs_(std::make_shared<const detail::NpyRows>(path)), divisor_(divisor) {
    if (divisor == 0) throw Error("inputs cannot be divided by 0");
  }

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
             double divisor = 1)
      : NpyInputs(inputs, divisor), targets_(std::make_shared<const detail::NpyRows>(targets)) {
    if (targets_->size() != size()) {
      detail::reject_file(inputs, "has ", size(), " samples, but ", targets.native(), " has ",
                          targets_->size());
    }
  }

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
