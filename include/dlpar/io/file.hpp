// Files whose every failure is a FileError that names the path and the cause.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <dlpar/core/error.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar {
namespace detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_file_error(
    const std::filesystem::path& path, std::initializer_list<Printable> cause) {
  throw FileError(text(path.native(), ": ", Printable::join(cause)));
}

template <class... Parts>
[[noreturn, gnu::always_inline]] inline void reject_file(const std::filesystem::path& path,
                                                         const Parts&... cause) {
  throw_file_error(path, {cause...});
}

[[noreturn]] inline void reject_with_errno(const std::filesystem::path& path, const char* action) {
  const int code = errno;
  reject_file(path, "cannot ", action, ": ", std::generic_category().message(code));
}

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int number() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

class InputFile {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit InputFile(std::filesystem::path path)
      : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status{};
    if (!file_ || ::fstat(file_.number(), &status) != 0) reject_with_errno(path_, "open");
    if (S_ISDIR(status.st_mode)) reject_file(path_, "is a folder, not a file");
    if (!S_ISREG(status.st_mode)) reject_file(path_, "is not a regular file");
    size_ = status.st_size;
  }

  const std::filesystem::path& path() const { return path_; }
  Index size() const { return size_; }

  void read(Index offset, std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const auto count = ::pread(file_.number(), bytes.data(), bytes.size(), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) reject_with_errno(path_, "read");
      if (count == 0) reject_file(path_, "ends early, at byte ", offset);
      bytes = bytes.subspan(count);
      offset += count;
    }
  }

 private:
  std::filesystem::path path_;
  Descriptor file_;
  Index size_ = 0;
};

/// Writes beside the target, and replaces it only in `commit`. Until then, and after any failure,
/// the old file is as it was.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
    if (!path_.has_filename()) reject_file(path_, "is not the name of a file");
    // Replace what a link points to, not the link.
    std::error_code error;
    target_ = std::filesystem::weakly_canonical(path_, error);
    if (error) reject_file(path_, "cannot write: ", error.message());
    struct stat old{};
    const bool exists = ::stat(target_.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) reject_file(path_, "exists and is not a regular file");

    static std::atomic<unsigned> serial = 0;
    do {
      temporary_ = target_.parent_path() / text(".dlpar-", ::getpid(), '-', serial++, ".tmp");
      file_ = Descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    } while (!file_ && errno == EEXIST);
    if (!file_) reject_with_errno(path_, "write");
    if (exists) ::fchmod(file_.number(), old.st_mode & 0777);
  }

  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() {
    if (!committed_) ::unlink(temporary_.c_str());
  }

  void write(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const auto count = ::write(file_.number(), bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) reject_with_errno(path_, "write");
      bytes = bytes.subspan(count);
    }
  }

  void commit() {
    if (::fsync(file_.number()) != 0) reject_with_errno(path_, "write");
    if (::rename(temporary_.c_str(), target_.c_str()) != 0) reject_with_errno(path_, "replace");
    committed_ = true;
    // The new name is durable once its folder is. Some file systems cannot sync a folder.
    const auto parent = target_.has_parent_path() ? target_.parent_path() : ".";
    const Descriptor folder(::open(parent.c_str(), O_RDONLY | O_CLOEXEC));
    if (folder) ::fsync(folder.number());
  }

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  Descriptor file_;
  bool committed_ = false;
};

}  // namespace detail

namespace io {

/// Throws now if `path` could not be saved to later. It changes nothing.
inline void require_writable(const std::filesystem::path& path) {
  const detail::AtomicFile discarded(path);
}

}  // namespace io
}  // namespace dlpar
