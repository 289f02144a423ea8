// How much memory there is for this process. Linux grants more, and ends the process once it is
// touched. Swap counts, so that nothing is refused that could run.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <dlpar/core/cgroups.hpp>
#include <dlpar/core/error.hpp>

namespace dlpar::detail {

struct MemoryLimit {
  std::string name;  ///< For messages.
  double bytes = 0;
  std::uint64_t id = 0;  ///< The same in all processes that share these bytes, and never 0.
  const char* counts = "RssAnon:";  ///< The line of /proc/self/status with this process's part.
};

inline std::string megabytes(double bytes) { return text(std::llround(bytes / 1e6), " MB"); }

/// Of a line "label number kB" of a file in /proc; 0 if there is none.
inline double bytes_listed(const char* file, const char* label) {
  std::ifstream words(file);
  double kilobytes = 0;
  for (std::string word; words >> word;) {
    if (word == label && words >> kilobytes) break;
  }
  return 1024 * kilobytes;
}

/// `part` tells apart the limits of one machine.
inline std::uint64_t id_on_this_machine(const std::string& part) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return std::hash<std::string>{}(text(host.data(), ' ', boot, ' ', part)) | 1U;
}

/// Those of this process's cgroups and their ancestors that are less than the machine's.
inline std::vector<MemoryLimit> cgroup_memory(const std::string& membership,
                                              const std::string& mount, double ram, double swap) {
  std::vector<MemoryLimit> limits;
  for (const std::string& folder : cgroup_folders("memory", membership, mount)) {
    const auto read = [&](const char* file) {
      double bytes = 0;  // "max" fails to parse.
      return std::ifstream(folder + file) >> bytes ? bytes : std::numeric_limits<double>::max();
    };
    const double in_ram = std::min({ram, read("/memory.max"), read("/memory.limit_in_bytes")});
    const double bytes = std::min(in_ram + std::min(swap, read("/memory.swap.max")),
                                  read("/memory.memsw.limit_in_bytes"));
    struct stat status{};
    if (bytes >= ram + swap || ::stat(folder.c_str(), &status) != 0) continue;
    // By its inode, since each container calls its own cgroup the root.
    limits.push_back({"the cgroup " + folder, bytes, id_on_this_machine(text(status.st_ino))});
  }
  return limits;
}

/// The tightest first.
inline std::vector<MemoryLimit> memory_limits() {
  static const std::vector<MemoryLimit> shared = [] {
    const double ram = static_cast<double>(::sysconf(_SC_PHYS_PAGES)) *
                       static_cast<double>(::sysconf(_SC_PAGESIZE));
    const double swap = bytes_listed("/proc/meminfo", "SwapTotal:");
    std::vector<MemoryLimit> all = cgroup_memory("/proc/self/cgroup", "/sys/fs/cgroup", ram, swap);
    all.push_back({"the machine", ram + swap, id_on_this_machine("")});
    return all;
  }();
  std::vector<MemoryLimit> limits = shared;
  const auto add = [&](auto resource, const char* name, const char* counts) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
    limits.push_back({name, static_cast<double>(limit.rlim_cur),
                      id_on_this_machine(text(name, ::getpid())), counts});
  };
  add(RLIMIT_AS, "the process (ulimit -v)", "VmSize:");
  add(RLIMIT_DATA, "the process (ulimit -d)", "VmData:");
  // There are few, and std::sort is slow to compile.
  const auto is_tighter = [](const MemoryLimit& a, const MemoryLimit& b) {
    return a.bytes < b.bytes;
  };
  for (auto next = limits.begin(); next != limits.end(); ++next) {
    const auto tightest = std::min_element(next, limits.end(), is_tighter);
    if (tightest != next) std::iter_swap(next, tightest);
  }
  return limits;
}

}  // namespace dlpar::detail
