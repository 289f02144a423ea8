#pragma once

#include <dlpar/io/datasets/mnist.hpp>
#include <dlpar/io/datasets/mnist_folder.hpp>
#include <dlpar/io/formats/idx.hpp>

namespace dlpar::io {

DLPAR_INLINE ArrayDataset<std::uint8_t, Index> read_mnist(const std::filesystem::path& folder,
                                                          Split split) {
  const detail::MnistFiles files = detail::MnistSearch(folder, split == Split::train).find();
  const detail::IdxFile labels(files.labels);
  if (labels.shape().rank() != 1) {
    detail::reject_file(files.labels, "holds ", labels.shape(), " values, not a list of labels");
  }
  const detail::IdxFile images(files.images);
  const Shape& shape = images.shape();
  if (shape.rank() != 3) {
    detail::reject_file(files.images, "holds ", shape, " values, not [images, height, width]");
  }
  if (shape[0] != labels.shape()[0]) {
    detail::reject_file(files.images, "has ", shape[0], " images, but ", files.labels.string(),
                        " has ", labels.shape()[0], " labels");
  }
  return {images.to_tensor<std::uint8_t>({shape[0], 1, shape[1], shape[2]}),
          labels.to_tensor<Index>(labels.shape()), 255};
}

}  // namespace dlpar::io
