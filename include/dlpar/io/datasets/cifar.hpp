#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/data/array_dataset.hpp>
#include <dlpar/io/datasets/split.hpp>

namespace dlpar::io {

enum class CifarLabels : std::uint8_t { fine, coarse };

/// Samples are [3, 32, 32], kept as bytes and read as pixel / 255.
class Cifar : public ArrayDataset<std::uint8_t, Index> {
 public:
  Cifar(Tensor<std::uint8_t> images, Tensor<Index> labels, std::vector<std::string> class_names)
      : ArrayDataset(std::move(images), std::move(labels), 255),
        class_names_(std::move(class_names)) {}

  const std::vector<std::string>& class_names() const { return class_names_; }

  // For the library.
  using ByteReader = Cifar;

 private:
  std::vector<std::string> class_names_;
};

/// From `folder` or a folder in it. Without batches.meta.txt, the classes are named by number.
DLPAR_INLINE Cifar read_cifar10(const std::filesystem::path& folder, Split split);

/// Likewise, with 100 fine classes or 20 coarse ones.
DLPAR_INLINE Cifar read_cifar100(const std::filesystem::path& folder, Split split,
                                 CifarLabels labels = CifarLabels::fine);

}  // namespace dlpar::io

#ifndef DLPAR_COMPILED
#include <dlpar/io/datasets/cifar_impl.hpp>
#endif
