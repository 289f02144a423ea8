#pragma once

#include <algorithm>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include <dlpar/core/cgroups.hpp>
#include <dlpar/core/compiled.hpp>
#include <dlpar/core/cores.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar {

DLPAR_INLINE int available_cores() {
  Index cores = std::thread::hardware_concurrency();
#ifdef __linux__
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) cores = CPU_COUNT(&mask);
  cores = std::min(cores, detail::cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
#endif
  return static_cast<int>(std::max<Index>(cores, 1));
}

}  // namespace dlpar
