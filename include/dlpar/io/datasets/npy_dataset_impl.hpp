#pragma once

#include <dlpar/io/datasets/npy_dataset.hpp>
#include <dlpar/io/formats/npy_header_parser.hpp>

namespace dlpar {

namespace detail {

DLPAR_INLINE NpyRows::NpyRows(const std::filesystem::path& path) : file_(path) {
  FileStream stream(path);
  header_ = read_npy_header(path, stream);
  if (header_.shape.rank() == 0) reject_file(path, "holds one number, not an axis of samples");
  if (header_.data_start + header_.data_bytes() != file_.size()) {
    reject_file(path, "goes on after the ", header_.shape, " values that its header promises");
  }
  row_ = header_.shape.without_first();
}

DLPAR_INLINE void NpyRows::fetch(Index first, std::span<std::byte> bytes) const {
  const Index width = header_.type.bytes;
  if (header_.is_row_major()) return file_.read(header_.data_start + first * width, bytes);
  for (Index i = 0; i * width < std::ssize(bytes); ++i) {
    file_.read(header_.data_start + column_major_place(first + i) * width,
               bytes.subspan(i * width, width));
  }
}

DLPAR_INLINE Index NpyRows::column_major_place(Index row_major_place) const {
  Index place = 0;
  for (int axis = header_.shape.rank() - 1; axis >= 0; --axis) {
    place = place * header_.shape[axis] + row_major_place % header_.shape[axis];
    row_major_place /= header_.shape[axis];
  }
  return place;
}

}  // namespace detail

namespace io {

DLPAR_INLINE NpyInputs::NpyInputs(const std::filesystem::path& path, double divisor)
    : inputs_(std::make_shared<const detail::NpyRows>(path)), divisor_(divisor) {
  if (divisor == 0) throw Error("inputs cannot be divided by 0");
}

DLPAR_INLINE NpyDataset::NpyDataset(const std::filesystem::path& inputs,
                                    const std::filesystem::path& targets, double divisor)
    : NpyInputs(inputs, divisor), targets_(std::make_shared<const detail::NpyRows>(targets)) {
  if (targets_->size() != size()) {
    detail::reject_file(inputs, "has ", size(), " samples, but ", targets.native(), " has ",
                        targets_->size());
  }
}

}  // namespace io

}  // namespace dlpar
