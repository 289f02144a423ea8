#pragma once

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <sys/resource.h>
#include <sys/statvfs.h>

#include <dlpar/io/file.hpp>
#include <dlpar/io/file_lock.hpp>

namespace dlpar {
namespace detail {

/// Writes beside the target, and replaces it only in `commit`. Until then, and after any failure,
/// the old file is as it was.
class AtomicFile {
 public:
  /// It refuses a file that a `FileLock` holds, unless that is `own`, which it borrows.
  explicit AtomicFile(std::filesystem::path path, const FileLock* own = nullptr)
      : path_(std::move(path)), target_(resolve_target(path_)), own_(own) {
    FileLock::require_free(path_, own_);
    struct stat old{};
    const bool exists = ::stat(target_.c_str(), &old) == 0;
    if (exists) require_replaceable(old);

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

  /// Of bytes that have been written. Only `commit` may follow.
  void overwrite(Index place, std::span<const std::byte> bytes) {
    if (::lseek(file_.number(), place, SEEK_SET) < 0) reject_with_errno(path_, "write");
    write(bytes);
  }

  /// Throws unless so many bytes fit beside the old file. Only for a file that is then discarded.
  void require_room(Index bytes) const {
    const auto refuse = [&](int code) {
      reject_file(path_, "cannot write", bytes > 1 ? text(' ', bytes, " bytes") : "", ": ",
                  std::generic_category().message(code));
    };
    // Going past this limit would end the process with a signal.
    rlimit limit{};
    if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_greater(bytes, limit.rlim_cur))
      refuse(EFBIG);
    // Asking for more than is free would fill the disk for a moment, under other programs.
    struct statvfs disk{};
    if (::fstatvfs(file_.number(), &disk) == 0 && disk.f_blocks > 0 &&
        std::cmp_greater(bytes, (::geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize))
      refuse(ENOSPC);
#ifdef __linux__
    // Only this sees a quota.
    if (::fallocate(file_.number(), 0, 0, bytes) != 0 && (errno == ENOSPC || errno == EDQUOT))
      refuse(errno);
#endif
  }

  void commit() {
    sync_file(file_, path_);
    FileLock::require_free(path_, own_);
    const auto link_as = [&](const char* name) {
      return ::linkat(AT_FDCWD, link_to_file().c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    };
    // Only replacing a file needs a second name, which a kill could leave behind.
    if (!temporary_.empty() || !link_as(target_.c_str())) {
      take_name(link_as);
      if (::rename(temporary_.c_str(), target_.c_str()) != 0) reject_with_errno(path_, "replace");
    }
    committed_ = true;
    // The new name is durable once its folder is. Some file systems cannot sync a folder.
    const Descriptor folder(::open(parent().c_str(), O_RDONLY | O_CLOEXEC));
    if (folder) ::fsync(folder.number());
  }

 private:
  /// Finds now what `rename` would refuse at the end, and what it would wrongly allow.
  void require_replaceable(const struct stat& old) const {
    if (!S_ISREG(old.st_mode)) reject_file(path_, "exists and is not a regular file");
#ifdef STATX_ATTR_MOUNT_ROOT
    struct statx more{};
    if (::statx(AT_FDCWD, target_.c_str(), 0, 0, &more) == 0 &&
        (more.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0)
      reject_file(path_, "is a mount point, so it cannot be replaced; mount its folder instead");
#endif
    struct stat folder{};
    const uid_t user = ::geteuid();
    if (::stat(parent().c_str(), &folder) == 0 && (folder.st_mode & S_ISVTX) != 0 && user != 0 &&
        user != old.st_uid && user != folder.st_uid)
      reject_file(path_, "is another user's, in a sticky folder, so it cannot be replaced");
    if ((old.st_mode & 0222) == 0) reject_file(path_, "is read-only, so it is not replaced");
    if (::faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS) != 0 && errno != ENOENT)
      reject_with_errno(path_, "write");
  }

  std::filesystem::path parent() const { return target_.parent_path(); }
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
  const FileLock* own_;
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

/// Throws now if a file of so many `bytes` could not be saved to `path` later. It changes nothing.
inline void require_writable(const std::filesystem::path& path, Index bytes = 0,
                             const detail::FileLock* own = nullptr) {
  detail::AtomicFile(path, own).require_room(std::max<Index>(bytes, 1));
}

}  // namespace io
}  // namespace dlpar
