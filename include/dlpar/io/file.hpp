// Files whose every failure is a FileError that names the path and the cause.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <dlpar/core/error.hpp>
#include <dlpar/core/function_ref.hpp>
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

inline void write_all(const Descriptor& file, const std::filesystem::path& path,
                      std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto count = ::write(file.number(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) reject_with_errno(path, "write");
    bytes = bytes.subspan(count);
  }
}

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

inline void save_text(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(content)));
  file.commit();
}

}  // namespace detail

namespace io {

/// Throws now if `path` could not be saved to later. It changes nothing.
inline void require_writable(const std::filesystem::path& path) {
  const detail::AtomicFile discarded(path);
}

}  // namespace io
}  // namespace dlpar
