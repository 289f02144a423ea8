#pragma once

#include <concepts>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/data/transforms/preprocess.hpp>
#include <dlpar/io/datasets/class_folders.hpp>
#include <dlpar/io/formats/image/read_image.hpp>

namespace dlpar::io {

/// The JPEG and PNG files in and below a folder, in order. It must have one.
inline std::vector<std::filesystem::path> list_photos(const std::filesystem::path& folder) {
  const detail::PhotoSearch found(folder);
  if (found.photos.empty()) detail::reject_file(folder, "has no JPEG or PNG files");
  return {found.photos.begin(), found.photos.end()};
}

/// Photos without labels, to predict from. Each is decoded when it is read.
class ImageFiles {
 public:
  static constexpr bool reads_slowly = true;

  ImageFiles(std::vector<std::filesystem::path> paths, const ImageTransform& transform)
      : paths_(std::move(paths)), transform_(transform) {
    transform.validate();
  }

  Index size() const { return std::ssize(paths_); }
  Shape input_shape() const { return transform_.output_shape(); }
  const ImageTransform& transform() const { return transform_; }

  const std::filesystem::path& path(Index sample) const {
    detail::require_sample(sample, size());
    return paths_[sample];
  }

  /// Text that changes when the photo is replaced, but not when it is moved to another folder.
  std::string identity(Index sample) const {
    return path(sample).filename().native() + ' ' + detail::photo_fingerprint(path(sample));
  }

  template <std::floating_point Scalar>
  void read_input(Index sample, std::span<Scalar> input) const {
    detail::read_photo(path(sample), transform_, input);
  }

 private:
  std::vector<std::filesystem::path> paths_;
  ImageTransform transform_;
};

}  // namespace dlpar::io
