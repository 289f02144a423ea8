// Files whose every failure is a FileError that names the path and the cause.
#pragma once

#include <algorithm>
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
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail {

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

/// For one system call, so that a slow disk shows progress.
inline constexpr std::size_t longest_transfer = std::size_t{4} << 20;

inline void write_all(const Descriptor& file, const std::filesystem::path& path,
                      std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const FileCall call(path.c_str());
    const auto count =
        ::write(file.number(), bytes.data(), std::min(bytes.size(), longest_transfer));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) reject_with_errno(path, "write");
    bytes = bytes.subspan(count);
  }
}

/// `fsync`, but piece by piece where the system can: the cache may hold many minutes of writing.
inline void sync_file(const Descriptor& file, const std::filesystem::path& path) {
#ifdef __linux__
  constexpr off_t piece = 4 * longest_transfer;
  constexpr unsigned write_and_wait =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  struct stat status{};
  if (::fstat(file.number(), &status) != 0) reject_with_errno(path, "write");
  for (off_t first = 0; first + piece < status.st_size; first += piece) {
    const FileCall call(path.c_str());
    if (::sync_file_range(file.number(), first, piece, write_and_wait) == 0) continue;
    // A failed write is reported only once, so `fsync` would not see it.
    if (errno != ENOSYS && errno != EINVAL && errno != EOPNOTSUPP && errno != EPERM)
      reject_with_errno(path, "write");
    break;
  }
#endif
  const FileCall call(path.c_str());
  if (::fsync(file.number()) != 0) reject_with_errno(path, "write");
}

class InputFile {
 public:
  explicit InputFile(std::filesystem::path path) : path_(std::move(path)) {
    const FileCall call(path_.c_str());
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    file_ = Descriptor(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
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
      const FileCall call(path_.c_str());
      const auto count =
          ::pread(file_.number(), bytes.data(), std::min(bytes.size(), longest_transfer), offset);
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

}  // namespace dlpar::detail
