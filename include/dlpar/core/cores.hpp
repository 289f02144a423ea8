#pragma once

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include <dlpar/core/index.hpp>

namespace dlpar {
namespace detail {

inline constexpr Index no_quota = std::numeric_limits<int>::max();

/// The cores that one cgroup folder allows, rounded up.
inline Index quota_of(const std::string& folder) {
  Index quota = 0;  // "max" (version 2) fails to parse and -1 (version 1) is negative: no limit.
  Index period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : no_quota;
}

/// The tightest quota on this process's cgroups and their ancestors. Each line of `membership`
/// is "id:controllers:path", with no controllers under cgroup version 2.
inline Index cgroup_cores(const std::string& membership, const std::string& mount) {
  Index cores = no_quota;
  std::ifstream lines(membership);
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string root = unified ? mount : mount + "/cpu";
    cores = std::min(cores, quota_of(root));
    for (; path.starts_with('/'); path.erase(path.rfind('/'))) {
      cores = std::min(cores, quota_of(root + path));
    }
  }
  return cores;
}

}  // namespace detail

/// The cores that this process may keep busy, given its affinity mask and its cgroup quota.
inline int available_cores() {
  Index cores = std::thread::hardware_concurrency();
#ifdef __linux__
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) cores = CPU_COUNT(&mask);
  cores = std::min(cores, detail::cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
#endif
  return static_cast<int>(std::max<Index>(cores, 1));
}

}  // namespace dlpar
