#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include <dlpar/io/file.hpp>

namespace dlpar::detail {

/// A broken link counts, so that opening it says what is wrong.
inline bool has_file(const std::filesystem::path& folder, const std::string& name) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(folder / name, ignored));
}

struct FolderEntry {
  std::string name;
  bool is_folder = false;
};

/// Sorted by the bytes of their names, so that nothing depends on the file system. Hidden entries
/// are left out, and so are those that operating systems add.
inline std::vector<FolderEntry> list_folder(const std::filesystem::path& folder) {
  std::vector<FolderEntry> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    const std::string name = next->path().filename().string();
    if (name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found") {
      continue;
    }
    std::error_code broken_link;
    entries.push_back({name, next->is_directory(broken_link)});
  }
  if (error) reject_file(folder, "cannot list the folder: ", error.message());
  std::sort(entries.begin(), entries.end(),
            [](const FolderEntry& a, const FolderEntry& b) { return a.name < b.name; });
  return entries;
}

}  // namespace dlpar::detail
