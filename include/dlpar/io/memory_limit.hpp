// A load that cannot fit is refused before it starts, since Linux would end the process instead.
#pragma once

#include <algorithm>
#include <cmath>
#include <fstream>

#include <dlpar/io/file.hpp>

namespace dlpar::detail {

/// In bytes: the machine's memory, or its container's if that is less.
inline double memory_limit() {
  static const double limit = [] {
    double bytes = static_cast<double>(::sysconf(_SC_PHYS_PAGES)) *
                   static_cast<double>(::sysconf(_SC_PAGESIZE));
    for (const char* file :
         {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (double quota = 0; std::ifstream(file) >> quota) bytes = std::min(bytes, quota);
    }
    return bytes;
  }();
  return limit;
}

inline void require_memory(const std::filesystem::path& path, double bytes, const char* advice) {
  if (bytes <= memory_limit()) return;
  reject_file(path, "needs ", std::llround(bytes / 1e6), " MB to load, but there are ",
              std::llround(memory_limit() / 1e6), " MB of memory", advice);
}

}  // namespace dlpar::detail
