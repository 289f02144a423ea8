// Keeps two runs from writing one file.
#pragma once

#include <cerrno>
#include <filesystem>
#include <functional>
#include <string>
#include <system_error>
#include <utility>

#include <sys/file.h>

#include <dlpar/io/file.hpp>

namespace dlpar::detail {

/// The one spelling of the file that writing to `path` reaches, even if that does not exist yet.
inline std::filesystem::path resolve_target(const std::filesystem::path& path) {
  if (!path.has_filename()) reject_file(path, "is not the name of a file");
  constexpr int most_links = 40;
  std::error_code error;
  std::filesystem::path target = std::filesystem::absolute(path, error);
  for (int i = 0; i < most_links && std::filesystem::is_symlink(target, error); ++i)
    target = target.parent_path() / std::filesystem::read_symlink(target, error);
  target = std::filesystem::weakly_canonical(target, error);
  if (error) reject_file(path, "cannot write: ", error.message());
  return target;
}

[[noreturn]] inline void reject_as_in_use(const std::filesystem::path& path) {
  reject_file(path, "another run is using this file (or this run, for another purpose); ",
              "choose another name");
}

/// Held until it is destroyed or its process ends. The file need not exist, and may be replaced,
/// because what is locked is a hidden one beside it. A kill leaves that for the next holder to
/// remove. On a file system without locks, all may have it.
class FileLock {
 public:
  /// Throws a `FileError` if another holds it, in this process or any other.
  explicit FileLock(const std::filesystem::path& path) : marker_(marker_of(resolve_target(path))) {
    // The last holder may remove the marker just after it is opened here.
    constexpr int most_tries = 100;
    for (int i = 0; i < most_tries && !has_its_name(); ++i) {
      file_ = Descriptor(::open(marker_.c_str(), O_RDWR | O_CREAT | open_flags, 0666));
      if (!file_) {
        if (errno != EACCES && errno != EPERM && errno != EROFS) reject_with_errno(path, "write");
        // The marker is another user's, or the folder takes no new files.
        file_ = Descriptor(::open(marker_.c_str(), O_RDONLY | open_flags));
        if (!file_) return;
      }
      if (is_refused(file_, LOCK_EX)) reject_as_in_use(path);
    }
  }

  FileLock(FileLock&&) noexcept = default;
  FileLock& operator=(FileLock&& other) noexcept {
    std::swap(marker_, other.marker_);
    std::swap(file_, other.file_);
    return *this;
  }
  ~FileLock() {
    if (has_its_name()) ::unlink(marker_.c_str());
  }

  /// Throws if a lock other than `own` holds `path`.
  static void require_free(const std::filesystem::path& path, const FileLock* own = nullptr) {
    const std::filesystem::path marker = marker_of(resolve_target(path));
    if (own && own->marker_ == marker && own->has_its_name()) return;
    const Descriptor file(::open(marker.c_str(), O_RDONLY | open_flags));
    if (file && is_refused(file, LOCK_SH)) reject_as_in_use(path);
  }

 private:
  static constexpr int open_flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

  static std::filesystem::path marker_of(const std::filesystem::path& target) {
    constexpr std::size_t longest = 200;  // A name has at most 255 bytes.
    std::string name = target.filename().native();
    if (name.size() > longest) name = text(name.substr(0, longest), std::hash<std::string>{}(name));
    return target.parent_path() / text('.', name, ".dlpar-lock");
  }

  static bool is_refused(const Descriptor& file, int kind) {
    return ::flock(file.number(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  }

  bool has_its_name() const {
    struct stat opened{};
    struct stat named{};
    return file_ && ::fstat(file_.number(), &opened) == 0 &&
           ::lstat(marker_.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
  }

  std::filesystem::path marker_;
  Descriptor file_;
};

}  // namespace dlpar::detail
