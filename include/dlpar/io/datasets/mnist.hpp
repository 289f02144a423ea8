#pragma once

#include <cstdint>
#include <filesystem>

#include <dlpar/core/compiled.hpp>
#include <dlpar/data/array_dataset.hpp>
#include <dlpar/io/datasets/split.hpp>

namespace dlpar::io {

/// Reads MNIST, Fashion-MNIST or their like from `folder` or a folder in it. Samples are
/// [1, height, width], kept as bytes and read as pixel / 255.
DLPAR_INLINE ArrayDataset<std::uint8_t, Index> read_mnist(const std::filesystem::path& folder,
                                                          Split split);

}  // namespace dlpar::io

#ifndef DLPAR_COMPILED
#include <dlpar/io/datasets/mnist_impl.hpp>
#endif
