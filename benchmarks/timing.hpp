#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/index.hpp>

/// The median time of `work`, after two runs that are not counted.
inline double median_seconds(dlpar::Index runs, dlpar::FunctionRef<void()> work) {
  using Clock = std::chrono::steady_clock;
  work();
  work();
  std::vector<double> seconds(runs);
  for (double& elapsed : seconds) {
    const auto start = Clock::now();
    work();
    elapsed = std::chrono::duration<double>(Clock::now() - start).count();
  }
  std::sort(seconds.begin(), seconds.end());
  return (seconds[(runs - 1) / 2] + seconds[runs / 2]) / 2;
}
