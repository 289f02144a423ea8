#pragma once

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <dlpar/io/file.hpp>

namespace dlpar {
namespace detail {

/// Writes beside the target, and replaces it only in `commit`. Until then, and after any failure,
/// the old file is as it was.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
    if (!path_.has_filename()) reject_file(path_, "is not the name of a file");
    // Write what a link points to, even if that does not exist yet.
    std::error_code error;
    constexpr int most_links = 40;
    target_ = path_;
    for (int i = 0; i < most_links && std::filesystem::is_symlink(target_, error); ++i)
      target_ = target_.parent_path() / std::filesystem::read_symlink(target_, error);
    target_ = std::filesystem::weakly_canonical(target_, error);
    if (error) reject_file(path_, "cannot write: ", error.message());
    struct stat old{};
    const bool exists = ::stat(target_.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) reject_file(path_, "exists and is not a regular file");

    if (!open_nameless()) {
      take_name([&](const char* name) {
        file_ = Descriptor(::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        return static_cast<bool>(file_);
      });
    }
    if (exists) ::fchmod(file_.number(), old.st_mode & 0777);
  }

  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() {
    if (!committed_ && !temporary_.empty()) ::unlink(temporary_.c_str());
  }

  void write(std::span<const std::byte> bytes) { write_all(file_, path_, bytes); }

  void commit() {
    if (::fsync(file_.number()) != 0) reject_with_errno(path_, "write");
    if (temporary_.empty()) {
      take_name([&](const char* name) {
        return ::linkat(AT_FDCWD, link_to_file().c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
      });
    }
    if (::rename(temporary_.c_str(), target_.c_str()) != 0) reject_with_errno(path_, "replace");
    committed_ = true;
    // The new name is durable once its folder is. Some file systems cannot sync a folder.

    const Descriptor folder(::open(parent().c_str(), O_RDONLY | O_CLOEXEC));
    if (folder) ::fsync(folder.number());
  }

 private:
  std::filesystem::path parent() const {
    return target_.has_parent_path() ? target_.parent_path() : ".";
  }
  std::string link_to_file() const { return text("/proc/self/fd/", file_.number()); }

  /// Where the system can, so that a process that is killed leaves no half-written file behind.
  bool open_nameless() {
#ifdef O_TMPFILE
    file_ = Descriptor(::open(parent().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
#endif
    return file_ && ::access(link_to_file().c_str(), F_OK) == 0;
  }

  void take_name(FunctionRef<bool(const char*)> create) {
    static std::atomic<unsigned> serial = 0;
    while (temporary_.empty()) {
      const auto name = parent() / text(".dlpar-", ::getpid(), '-', serial++, ".tmp");
      if (create(name.c_str())) {
        temporary_ = name;
      } else if (errno != EEXIST) {
        reject_with_errno(path_, "write");
      }
    }
  }

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  Descriptor file_;
  bool committed_ = false;
};

}  // namespace detail

namespace io {

/// An old file is replaced only when the new one is whole.
inline void save_text(const std::filesystem::path& path, std::string_view content) {
  detail::AtomicFile file(path);
  file.write(std::as_bytes(std::span(content)));
  file.commit();
}

/// Throws now if `path` could not be saved to later. It changes nothing.
inline void require_writable(const std::filesystem::path& path) {
  const detail::AtomicFile discarded(path);
}

}  // namespace io
}  // namespace dlpar
