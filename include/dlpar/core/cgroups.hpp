#pragma once

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include <dlpar/core/error.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar::detail {

/// The folders whose limits on `controller` bind this process: its cgroups and their ancestors.
/// Each line of `membership` is "id:controllers:path", with no controllers under cgroup version 2.
/// In a container, the mount may be the process's own cgroup, and the other folders missing.
inline std::vector<std::string> cgroup_folders(const std::string& controller,
                                               const std::string& membership,
                                               const std::string& mount) {
  const std::string listed = text(',', controller, ',');
  const std::string own_mount = text(mount, '/', controller);
  std::vector<std::string> folders;
  std::ifstream lines(membership);
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    const bool unified = controllers.empty();
    if (!unified && text(',', controllers, ',').find(listed) == std::string::npos) continue;
    const std::string& root = unified ? mount : own_mount;
    for (; path.size() > 1 && path.starts_with('/'); path.erase(path.rfind('/')))
      folders.push_back(text(root, path));
    folders.push_back(root);
  }
  return folders;
}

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

}  // namespace dlpar::detail
