// Locks, and the targets that a save must refuse.
#include <csignal>
#include <cstring>
#include <filesystem>
#include <optional>

#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <dlpar/io/atomic_file.hpp>

#include "support/check.hpp"
#include "support/temporary_folder.hpp"

namespace test_of_io_saving {

using namespace dlpar;
using namespace dlpar::test;
using detail::FileLock;
namespace fs = std::filesystem;

Index files_in(const fs::path& folder) { return std::distance(fs::directory_iterator(folder), {}); }

void check_in_use(const fs::path& path) {
  check_throws<FileError>([&] { const FileLock second(path); }, {"another run is using"});
  check_throws<FileError>([&] { io::save_text(path, "other"); }, {"another run is using"});
  check_throws<FileError>([&] { io::require_writable(path); }, {"another run is using"});
}

TEST_CASE("a lock holds a file under every spelling, before it exists and once it is replaced") {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "run";
  fs::create_symlink("run", folder.path() / "link");
  fs::create_directory_symlink(".", folder.path() / "here");
  std::optional<FileLock> lock(FileLock{path});
  for (const std::string content : {"first", "second"}) {
    for (const char* spelling : {"run", "./run", "link", "here/here/link"})
      check_in_use(folder.path() / spelling);
    check_in_use(fs::relative(path));
    io::require_writable(path, 100, &*lock);
    detail::AtomicFile file(folder.path() / "link", &*lock);
    file.write(std::as_bytes(std::span(content)));
    file.commit();
    CHECK(folder.read("run") == content);
  }
  *lock = FileLock(folder.path() / "other");
  io::save_text(path, "free");
  detail::AtomicFile begun(path, &*lock);
  {
    const FileLock later(path);
    check_throws<FileError>([&] { begun.commit(); }, {"another run is using"});
  }
  lock.reset();
  CHECK(folder.read("run") == "free");
  CHECK(files_in(folder.path()) == 3);
}

TEST_CASE("the longest names have locks of their own") {
  const TemporaryFolder folder;
  const std::string stem(254, 'x');
  const FileLock a(folder.path() / (stem + 'a'));
  const FileLock b(folder.path() / (stem + 'b'));
  check_in_use(folder.path() / (stem + 'a'));
}

TEST_CASE("a kill frees another process's lock") {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "run";
  const pid_t child = ::fork();
  if (child == 0) {
    const FileLock lock(path);
    ::raise(SIGSTOP);
    ::_exit(0);
  }
  REQUIRE(child > 0);
  ::waitpid(child, nullptr, WUNTRACED);
  check_in_use(path);
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  io::require_writable(path);
  static_cast<void>(FileLock(path));
  CHECK(files_in(folder.path()) == 0);
}

TEST_CASE("a read-only file is not replaced") {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "kept";
  io::save_text(path, "good");
  fs::permissions(path, fs::perms::owner_read);
  check_throws<FileError>([&] { io::require_writable(path); }, {"read-only"});
  check_throws<FileError>([&] { io::save_text(path, "bad"); }, {"read-only"});
  CHECK(folder.read("kept") == "good");
}

/// In a child process, so that `prepare` may change its user or its mounts. That returns false
/// where the system does not allow it.
void check_refused_after(FunctionRef<bool()> prepare, const fs::path& path, const char* cause) {
  constexpr int not_allowed = 77;
  const pid_t child = ::fork();
  if (child == 0) {
    if (!prepare()) ::_exit(not_allowed);
    try {
      io::require_writable(path);
    } catch (const FileError& error) {
      ::_exit(std::strstr(error.what(), cause) != nullptr ? 0 : 1);
    }
    ::_exit(1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  REQUIRE(WIFEXITED(status));
  WARN_MESSAGE(WEXITSTATUS(status) != not_allowed, "not tested here: ", std::string(cause));
  CHECK_MESSAGE(WEXITSTATUS(status) != 1, std::string(cause));
}

TEST_CASE("another user's file in a sticky folder is found before the training") {
  const TemporaryFolder folder;
  const fs::path path = folder.write("theirs", "good");
  fs::permissions(folder.path(), fs::perms::all | fs::perms::sticky_bit);
  fs::permissions(path, fs::perms::all);
  check_refused_after([] { return ::geteuid() == 0 && ::setuid(65534) == 0; }, path, "sticky");
}

#ifdef __linux__
bool has_own_mounts() {
  return ::unshare(CLONE_NEWNS) == 0 &&
         ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

TEST_CASE("a bind-mounted file and a full disk are found before the training") {
  const TemporaryFolder folder;
  const fs::path path = folder.write("model", "good");
  const auto bind = [&] {
    return has_own_mounts() && ::mount(path.c_str(), path.c_str(), nullptr, MS_BIND, nullptr) == 0;
  };
  check_refused_after(bind, path, "mount point");
  const auto fill = [&] {
    if (!has_own_mounts() || ::mount("tmpfs", folder.path().c_str(), "tmpfs", 0, "size=64k") != 0)
      return false;
    folder.write("filler", std::string(1 << 16, 'x'));
    return true;
  };
  check_refused_after(fill, path, "No space left");
}
#endif

TEST_CASE("a file that would not fit is refused before it is written") {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "large";
  io::require_writable(path, 1 << 20);
  check_throws<FileError>([&] { io::require_writable(path, Index{1} << 62); },
                          {"cannot write 4611686018427387904 bytes"});
  CHECK(files_in(folder.path()) == 0);
}

}  // namespace test_of_io_saving
