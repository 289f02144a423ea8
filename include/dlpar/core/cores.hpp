#pragma once

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include <dlpar/core/cgroups.hpp>
#include <dlpar/core/compiled.hpp>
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

/// The tightest quota on this process's cgroups and their ancestors.
inline Index cgroup_cores(const std::string& membership, const std::string& mount) {
  Index cores = no_quota;
  for (const std::string& folder : cgroup_folders("cpu", membership, mount))
    cores = std::min(cores, quota_of(folder));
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
