#pragma once

#include <algorithm>
#include <concepts>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/core/cores.hpp>
#include <dlpar/data/transforms/preprocess.hpp>
#include <dlpar/io/datasets/class_folders.hpp>
#include <dlpar/io/datasets/photo_check.hpp>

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
  struct Contents : detail::ClassFolders {
    using ClassFolders::ClassFolders;

    void leave_out(const std::vector<int>& corrupt) {
      std::size_t kept = 0;
      for (std::size_t i = 0; i < photos.size(); ++i) {
        if (corrupt[i] != 0) {
          // Decoding these few again spares the ranks an exchange of messages.
          std::string message = detail::photo_failure(photos[i]);
          if (message.empty())
            message = printable(photos[i]) + ": could not be read when it was checked";
          skipped.push_back({photos[i], std::move(message)});
          continue;
        }
        labels[kept] = labels[i];
        photos[kept++].swap(photos[i]);
      }
      photos.resize(kept);
      labels.resize(kept);
    }

    std::vector<SkippedPhoto> skipped;
  };

  ImageFolder(Group* group, const std::filesystem::path& folder, const ImageFolderOptions& options)
      : transform_(options.transform),
        augmentation_(options.augmentation),
        root_length_((folder / "").native().size()) {
    transform_.validate();
    augmentation_.validate(transform_.height, transform_.width);
    if (options.threads < 0) throw Error("ImageFolder: the number of threads is negative");
    auto contents = std::make_shared<Contents>(folder, options.class_names);
    if (group != nullptr) detail::require_same_photos(*group, folder, contents->photos);
    if (options.skip_corrupt) {
      contents->leave_out(find_corrupt(group, contents->photos, options.threads));
    }
    if (contents->photos.empty()) {
      detail::reject_file(folder, "none of its ", contents->skipped.size(),
                          " photos can be read, such as ", contents->skipped[0].message);
    }
    contents_ = std::move(contents);
  }

  static std::vector<int> find_corrupt(Group* group, const std::vector<std::string>& photos,
                                       int threads) {
    const int workers = group != nullptr ? group->size() / group->processes() : 1;
    if (threads == 0) threads = std::max(available_cores() / workers, 1);
    std::vector<int> corrupt(photos.size());
    if (group != nullptr) {
      detail::mark_corrupt(*group, photos, corrupt, threads);
    } else {
      detail::mark_corrupt(photos, corrupt, threads);
    }
    return corrupt;
  }

  ImageTransform transform_;
  Augmentation augmentation_;
  std::size_t root_length_;  // of each photo's path
  std::shared_ptr<const Contents> contents_;
};

}  // namespace dlpar::io
