// Reads Fashion-MNIST, or any other 28 x 28 images in ten classes.
#pragma once

#include <cstdint>
#include <string>

#include <dlpar/io.hpp>

namespace fashion {

inline constexpr dlpar::Index classes = 10;
inline constexpr const char* default_folder = "/usr/share/datasets/fashion-mnist";

using Images = dlpar::ArrayDataset<std::uint8_t, dlpar::Index>;

/// Refuses now what would otherwise fail only after the training.
inline Images read_split(const std::string& folder, dlpar::io::Split split) {
  using namespace dlpar;
  Images images = io::read_mnist(folder, split);
  const std::string where = folder + (split == io::Split::train ? ": the train-" : ": the t10k-");
  if (images.size() == 0) throw FileError(where + "images file has no images");
  if (const Shape shape = images.input_shape(); shape != Shape{1, 28, 28}) {
    throw FileError(where + "images file has images of " + std::to_string(shape[1]) + " x " +
                    std::to_string(shape[2]) + " pixels, but this network takes 28 x 28");
  }
  for (Index sample = 0; sample < images.size(); ++sample) {
    const Index label = images.targets()(sample);
    if (label < classes) continue;
    throw FileError(where + "labels file has label " + std::to_string(label) + " at sample " +
                    std::to_string(sample) + ", but this network has classes 0 to 9");
  }
  return images;
}

}  // namespace fashion
