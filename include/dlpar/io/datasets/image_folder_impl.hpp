#pragma once

#include <algorithm>
#include <utility>

#include <dlpar/core/cores.hpp>
#include <dlpar/io/datasets/class_folders.hpp>
#include <dlpar/io/datasets/image_folder.hpp>
#include <dlpar/io/datasets/photo_check.hpp>

namespace dlpar::io {

DLPAR_INLINE void ImageFolder::Contents::leave_out(const std::vector<int>& corrupt) {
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

DLPAR_INLINE ImageFolder::ImageFolder(Group* group, const std::filesystem::path& folder,
                                      const ImageFolderOptions& options)
    : transform_(options.transform),
      augmentation_(options.augmentation),
      root_length_((folder / "").native().size()) {
  transform_.validate();
  augmentation_.validate(transform_.height, transform_.width);
  if (options.threads < 0) throw Error("ImageFolder: the number of threads is negative");
  detail::ClassFolders found(folder, options.class_names);
  auto contents =
      std::make_shared<Contents>(Contents{std::move(found.class_names), std::move(found.photos),
                                          std::move(found.labels), std::move(found.ignored)});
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

DLPAR_INLINE std::vector<int> ImageFolder::find_corrupt(Group* group,
                                                        const std::vector<std::string>& photos,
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

}  // namespace dlpar::io
