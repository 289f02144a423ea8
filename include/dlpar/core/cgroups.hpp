#pragma once

#include <fstream>
#include <string>
#include <vector>

namespace dlpar::detail {

/// The folders whose limits on `controller` bind this process: its cgroups and their ancestors.
/// Each line of `membership` is "id:controllers:path", with no controllers under cgroup version 2.
/// In a container, the mount may be the process's own cgroup, and the other folders missing.
inline std::vector<std::string> cgroup_folders(const std::string& controller,
                                               const std::string& membership,
                                               const std::string& mount) {
  const std::string listed = "," + controller + ",";
  const std::string own_mount = mount + "/" + controller;
  std::vector<std::string> folders;
  std::ifstream lines(membership);
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(listed) == std::string::npos) continue;
    const std::string& root = unified ? mount : own_mount;
    for (; path.size() > 1 && path.starts_with('/'); path.erase(path.rfind('/')))
      folders.push_back(root + path);
    folders.push_back(root);
  }
  return folders;
}

}  // namespace dlpar::detail
