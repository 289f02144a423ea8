#pragma once

#include <filesystem>
#include <string_view>
#include <utility>

#include <sys/file.h>

#include <dlpar/io/file.hpp>

namespace dlpar::detail {

/// A failure shows when the file is opened.
inline void make_folder_for(const std::filesystem::path& file) {
  std::error_code ignored;
  if (file.has_parent_path()) std::filesystem::create_directories(file.parent_path(), ignored);
}

/// Each record goes to the end of the file at once, so that it can be watched and outlasts a kill.
class LogFile {
 public:
  explicit LogFile(std::filesystem::path path) : path_(std::move(path)) {
    make_folder_for(path_);
    // Without O_NONBLOCK, opening a pipe would wait for a reader.
    file_ = Descriptor(
        ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666));
    if (!file_) reject_with_errno(path_, "write");
  }

  void append(std::string_view record) const {
    write_all(file_, path_, std::as_bytes(std::span(record)));
  }

  /// Returns when what has been appended would outlast a loss of power too.
  void sync() const { sync_file(file_, path_); }

  /// Until it is closed. False if another holds it; a file system without locks lets all have it.
  bool try_lock() const {
    return ::flock(file_.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  }

  void cut_to(Index bytes) const {
    if (::ftruncate(file_.number(), bytes) != 0) reject_with_errno(path_, "write");
  }

 private:
  std::filesystem::path path_;
  Descriptor file_;
};

}  // namespace dlpar::detail
