// Finds a kernel's unit times from the times that it took.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include <dlpar/perf/work_time.hpp>

namespace dlpar::detail {

struct Observation {
  Work work;
  double seconds = 0;
};

/// Least squares without a negative time, by coordinate descent. Each square is divided by its
/// time, so that long passes count for more, but short ones still count.
inline perf::UnitTimes fit_unit_times(std::span<const Observation> observations) {
  constexpr int sweeps = 2000;
  perf::UnitTimes times{};
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (std::size_t k = 0; k < times.size(); ++k) {
      double slope = 0;
      double curvature = 0;
      for (const auto& [work, seconds] : observations) {
        const double amount = work.amounts()[k];
        slope += amount * (1 - seconds_at(times, work) / seconds);
        curvature += amount * amount / seconds;
      }
      if (curvature > 0) times[k] = std::max(times[k] + slope / curvature, 0.0);
    }
  }
  return times;
}

inline perf::KernelTimes fit_kernels(const std::vector<Observation>& observations) {
  std::map<std::string, std::vector<Observation>> by_kernel;
  for (const Observation& seen : observations) by_kernel[seen.work.kernel].push_back(seen);
  perf::KernelTimes kernels;
  for (const auto& [name, own] : by_kernel) kernels[name] = fit_unit_times(own);
  return kernels;
}

}  // namespace dlpar::detail
