// A load that cannot fit is refused before it starts, since Linux would end the process instead.
#pragma once

#include <dlpar/core/memory.hpp>
#include <dlpar/io/file.hpp>

namespace dlpar::detail {

/// In bytes.
inline double memory_limit() { return memory_limits().front().bytes; }

inline void require_memory(const std::filesystem::path& path, double bytes, const char* advice) {
  const double limit = memory_limit();
  if (bytes <= limit) return;
  reject_file(path, "needs ", megabytes(bytes), " to load, but there are ", megabytes(limit),
              " of memory", advice);
}

}  // namespace dlpar::detail
