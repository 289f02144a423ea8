#pragma once

#include <dlpar/io/datasets/cifar.hpp>
#include <dlpar/io/formats/cifar_files.hpp>

namespace dlpar {

namespace detail {

inline io::Cifar cifar_dataset(const std::filesystem::path& root,
                               const std::vector<std::string>& file_names,
                               const CifarFormat& format) {
  CifarContents read = read_cifar(root, file_names, format);
  return {std::move(read.images), std::move(read.labels), std::move(read.class_names)};
}

}  // namespace detail

namespace io {

DLPAR_INLINE Cifar read_cifar10(const std::filesystem::path& folder, Split split) {
  const detail::CifarFormat format{1, 0, 10, "batches.meta.txt"};
  if (split == Split::test) return detail::cifar_dataset(folder, {"test_batch.bin"}, format);
  return detail::cifar_dataset(folder,
                               {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                                "data_batch_4.bin", "data_batch_5.bin"},
                               format);
}

DLPAR_INLINE Cifar read_cifar100(const std::filesystem::path& folder, Split split,
                                 CifarLabels labels) {
  const detail::CifarFormat fine{2, 1, 100, "fine_label_names.txt"};
  const detail::CifarFormat coarse{2, 0, 20, "coarse_label_names.txt"};
  return detail::cifar_dataset(folder, {split == Split::train ? "train.bin" : "test.bin"},
                               labels == CifarLabels::fine ? fine : coarse);
}

}  // namespace io

}  // namespace dlpar
