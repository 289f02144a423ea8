// Lists the photos in a folder that has a folder for each class:
//
//   photos/cat/1.jpg   photos/dog/A.PNG   photos/dog/more/2.jpeg
#pragma once

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/lower_case.hpp>
#include <dlpar/data/table/spelling.hpp>
#include <dlpar/io/folder.hpp>

namespace dlpar::detail {

inline bool is_one_of(const std::string& word, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), lower_case(word)) != choices.end();
}

/// The photos in and below a folder, in order, and the other files.
class PhotoSearch {
 public:
  // Strings, since a path takes several times the memory.
  std::vector<std::string> photos;
  std::vector<std::string> others;
  bool has_own_photos = false;

  explicit PhotoSearch(const std::filesystem::path& folder) { scan(folder); }

 private:
  void scan(const std::filesystem::path& folder) {
    // A link may lead back up.
    for (const auto& ancestor : ancestors_) {
      if (std::error_code error; std::filesystem::equivalent(folder, ancestor, error)) return;
    }
    ancestors_.push_back(folder);
    for (const FolderEntry& entry : list_folder(folder)) {
      const std::filesystem::path path = folder / entry.name;
      if (entry.is_folder) {
        scan(path);
      } else if (is_one_of(path.extension(), {".jpg", ".jpeg", ".jpe", ".jfif", ".png"})) {
        photos.push_back(path);
        has_own_photos = has_own_photos || ancestors_.size() == 1;
      } else {
        others.push_back(path);
      }
    }
    ancestors_.pop_back();
  }

  std::vector<std::filesystem::path> ancestors_;
};

class ClassFolders {
 public:
  std::vector<std::string> class_names;
  std::vector<std::string> photos;
  std::vector<Index> labels;
  std::vector<std::string> ignored;

  /// `given` names, if there are any, fix the numbering.
  ClassFolders(const std::filesystem::path& root, const std::vector<std::string>& given)
      : class_names(given) {
    std::map<std::string, Index> numbers;
    for (const std::string& name : given) {
      if (!numbers.emplace(name, std::ssize(numbers)).second) {
        throw Error(text("ImageFolder: class_names has ", name, " twice"));
      }
    }
    for (const FolderEntry& entry : list_folder(root)) {
      const std::filesystem::path path = root / entry.name;
      if (!entry.is_folder) {
        ignored.push_back(path);
        continue;
      }
      const PhotoSearch found(path);
      ignored.insert(ignored.end(), found.others.begin(), found.others.end());
      if (found.photos.empty()) {
        require_no_pictures(path, found.others);
        continue;
      }
      if (given.empty()) {
        require_class(root, entry.name, found);
        numbers.emplace(entry.name, std::ssize(class_names));
        class_names.push_back(entry.name);
      }
      if (!numbers.contains(entry.name)) reject_file(path, "is not among the given class names");
      photos.insert(photos.end(), found.photos.begin(), found.photos.end());
      labels.resize(photos.size(), numbers.at(entry.name));
    }
    if (photos.empty()) {
      reject_file(root, "has no class folders with JPEG or PNG files, such as cat/1.jpg");
    }
    if (given.empty()) require_one_form(root);
  }

 private:
  /// Merging folders from macOS with others can make two classes of one.
  void require_one_form(const std::filesystem::path& root) const {
    std::multimap<std::string, std::string_view> by_outline;
    for (const std::string& name : class_names) by_outline.emplace(outline(name), name);
    for (const std::string& name : class_names) {
      if (!has_marks(name)) continue;
      for (auto [other, end] = by_outline.equal_range(outline(name)); other != end; ++other) {
        if (!differ_in_form(name, other->second)) continue;
        reject_file(
            root, "its folders ", name, " and ", other->second,
            " look like one name in two Unicode forms; merge them, or give the class names");
      }
    }
  }

  /// Else a whole class would go missing unnoticed.
  static void require_no_pictures(const std::filesystem::path& folder,
                                  const std::vector<std::string>& files) {
    for (const std::string& file : files) {
      if (is_one_of(std::filesystem::path(file).extension(),
                    {".avif", ".bmp", ".gif", ".heic", ".pgm", ".ppm", ".tif", ".tiff", ".webp"})) {
        reject_file(folder, "has pictures such as ", file, ", but only JPEG and PNG are read");
      }
    }
  }

  static void require_class(const std::filesystem::path& root, const std::string& name,
                            const PhotoSearch& found) {
    const bool is_split =
        is_one_of(name, {"train", "training", "val", "valid", "validation", "test"});
    if (is_split && !found.has_own_photos) {
      reject_file(root, "holds the parts of a dataset, not classes; open ", (root / name).native(),
                  " instead, or give the class names");
    }
  }
};

}  // namespace dlpar::detail
