// Finds the files of an MNIST-format dataset under the names that downloads and unpackers give:
//
//   train-images-idx3-ubyte.gz     as published       t10k-labels.idx1-ubyte   as unpacked
//   FashionMNIST/raw/...           by torchvision     name/name                by Kaggle
//   emnist-digits-test-images-...  with a prefix      ...-ubyte (1).gz         a second download
#pragma once

#include <filesystem>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include <dlpar/core/lower_case.hpp>
#include <dlpar/io/file.hpp>

namespace dlpar::detail {

struct MnistFiles {
  std::filesystem::path images;
  std::filesystem::path labels;
};

struct MnistName {
  std::string prefix;
  bool train = false;
  bool images = false;

  static std::optional<MnistName> parse(std::string name) {
    if (name.starts_with('.')) return std::nullopt;  // Such as the "._" twins that macOS makes.
    name = lower_case(name);
    for (char& c : name) {
      if (c == '.' || c == '_') c = '-';
    }
    for (const std::string_view split : {"train", "t10k", "test"}) {
      for (const std::string_view content : {"-images-idx3-ubyte", "-labels-idx1-ubyte"}) {
        const std::string core = std::string(split).append(content);
        const std::size_t at = name.find(core);
        if (at == std::string::npos || !is_harmless(name.substr(at + core.size()))) continue;
        return MnistName{name.substr(0, at), split == "train", content.starts_with("-images")};
      }
    }
    return std::nullopt;
  }

 private:
  /// "gz" and copy numbers, but not the ending of an unfinished download or a checksum.
  static bool is_harmless(std::string ending) {
    for (auto at = ending.find("-gz"); at != std::string::npos; at = ending.find("-gz")) {
      ending.erase(at, 3);
    }
    return ending.find_first_not_of("0123456789() -") == std::string::npos;
  }
};

class MnistSearch {
 public:
  MnistSearch(std::filesystem::path root, bool train) : root_(std::move(root)), train_(train) {}

  /// The dataset nearest to the root. Two equally near are an error: a guess would go unnoticed.
  MnistFiles find() {
    Paths folders;
    folders.insert(root_);
    for (int depth = 0; depth <= max_depth && datasets_.empty(); ++depth) {
      for (const auto& folder : std::exchange(folders, {})) scan(folder, folders);
    }
    const std::string stem = train_ ? "train" : "t10k";
    if (datasets_.empty()) {
      reject_file(root_, "has no ", stem, "-images-idx3-ubyte, compressed or not",
                  archive_.empty() ? "" : "; unpack " + archive_.string() + " first");
    }
    const MnistFiles& files = datasets_.begin()->second;
    if (datasets_.size() > 1) {
      reject_file(root_, "holds several datasets, such as ", either(files), " and ",
                  either(std::prev(datasets_.end())->second), "; name a folder with just one");
    }
    if (files.images.empty() || files.labels.empty()) {
      reject_file(either(files), "has no ", stem,
                  files.images.empty() ? "-images-idx3-ubyte" : "-labels-idx1-ubyte", " beside it");
    }
    return files;
  }

 private:
  using Paths = std::set<std::filesystem::path>;
  static constexpr int max_depth = 3;

  static std::string either(const MnistFiles& files) {
    return (files.images.empty() ? files.labels : files.images).string();
  }

  /// In order, so that the outcome does not depend on the file system.
  Paths entries_of(const std::filesystem::path& folder) const {
    Paths entries;
    std::error_code error;
    for (std::filesystem::directory_iterator next(folder, error), end; !error && next != end;
         next.increment(error)) {
      entries.insert(next->path());
    }
    if (error && folder == root_) reject_file(root_, "cannot list the folder: ", error.message());
    return entries;
  }

  void scan(const std::filesystem::path& folder, Paths& deeper) {
    for (const auto& entry : entries_of(folder)) {
      const std::string name = entry.filename().string();
      std::error_code unreadable;
      if (!std::filesystem::is_directory(entry, unreadable)) {
        consider(folder, entry);
      } else if (MnistName::parse(name)) {
        for (const auto& inner : entries_of(entry)) consider(folder, inner);
      } else if (!name.starts_with('.')) {
        deeper.insert(entry);
      }
    }
  }

  void consider(const std::filesystem::path& folder, const std::filesystem::path& file) {
    const std::string text = file.filename().string();
    if (text.ends_with(".zip") || text.ends_with(".tar") || text.ends_with(".tar.gz") ||
        text.ends_with(".tgz")) {
      archive_ = file;
    }
    const auto name = MnistName::parse(text);
    if (!name || name->train != train_) return;
    MnistFiles& files = datasets_[folder / name->prefix];
    // Of several copies the shortest name is the original, and not compressed if one is not.
    std::filesystem::path& best = name->images ? files.images : files.labels;
    if (best.empty() || file.native().size() < best.native().size()) best = file;
  }

  std::filesystem::path root_;
  bool train_;
  std::map<std::filesystem::path, MnistFiles> datasets_;
  std::filesystem::path archive_;
};

}  // namespace dlpar::detail
