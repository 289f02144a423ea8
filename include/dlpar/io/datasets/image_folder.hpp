#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/core/compiled.hpp>
#include <dlpar/io/formats/image/read_image.hpp>

namespace dlpar::io {

struct ImageFolderOptions {
  ImageTransform transform{};
  /// In training only.
  Augmentation augmentation{};
  /// Fixes the numbering of the classes, such as to that of the training set.
  std::vector<std::string> class_names{};
  /// Decodes every photo at the start, and leaves out those that fail. Without it, such a photo is
  /// an error when it is read.
  bool skip_corrupt = false;
  /// For that check. 0 means this worker's share of the cores.
  int threads = 0;
};

struct SkippedPhoto {
  std::filesystem::path path;
  std::string message;  ///< The path and the cause.
};

/// Photos in a folder for each class. Only their names are in memory, and copies share those.
class ImageFolder {
 public:
  static constexpr bool reads_slowly = true;

  explicit ImageFolder(const std::filesystem::path& folder, const ImageFolderOptions& options = {})
      : ImageFolder(nullptr, folder, options) {}

  /// Collective: the ranks make sure that they see the same files, and divide the check of them.
  ImageFolder(Group& group, const std::filesystem::path& folder,
              const ImageFolderOptions& options = {})
      : ImageFolder(&group, folder, options) {}

  Index size() const { return std::ssize(contents_->photos); }
  Shape input_shape() const { return transform_.output_shape(); }
  static Shape target_shape() { return {}; }

  const ImageTransform& transform() const { return transform_; }
  const std::vector<std::string>& class_names() const { return contents_->class_names; }
  const std::vector<SkippedPhoto>& skipped() const { return contents_->skipped; }
  /// Files that are not named like JPEG or PNG, or are in no class folder. Hidden ones do not
  /// count.
  const std::vector<std::string>& ignored() const { return contents_->ignored; }

  std::filesystem::path path(Index sample) const {
    detail::require_sample(sample, size());
    return contents_->photos[sample];
  }

  /// Text that changes when the photo is replaced, but not when the folder is moved or copied.
  std::string identity(Index sample) const {
    const std::filesystem::path photo = path(sample);
    return photo.native().substr(root_length_) + ' ' + detail::photo_fingerprint(photo);
  }

  Index label(Index sample) const {
    detail::require_sample(sample, size());
    return contents_->labels[sample];
  }

  template <std::floating_point Scalar>
  void read_input(Index sample, std::span<Scalar> input) const {
    detail::read_photo(path(sample), transform_, input);
  }

  template <std::floating_point Scalar>
  void read_input(Index sample, std::span<Scalar> input, Random random) const {
    detail::read_photo(path(sample), transform_, input, augmentation_, random);
  }

  template <class Target>
    requires std::is_arithmetic_v<Target>
  void read_target(Index sample, std::span<Target> target) const {
    detail::require_room(std::ssize(target), target_shape());
    target[0] = static_cast<Target>(label(sample));
  }

 private:
  struct Contents {
    std::vector<std::string> class_names;
    std::vector<std::string> photos;
    std::vector<Index> labels;
    std::vector<std::string> ignored;
    std::vector<SkippedPhoto> skipped = {};

    void leave_out(const std::vector<int>& corrupt);
  };

  ImageFolder(Group* group, const std::filesystem::path& folder, const ImageFolderOptions& options);

  static std::vector<int> find_corrupt(Group* group, const std::vector<std::string>& photos,
                                       int threads);

  ImageTransform transform_;
  Augmentation augmentation_;
  std::size_t root_length_;  // of each photo's path
  std::shared_ptr<const Contents> contents_;
};

}  // namespace dlpar::io

#ifndef DLPAR_COMPILED
#include <dlpar/io/datasets/image_folder_impl.hpp>
#endif
