#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace dlpar::detail {

using Clock = std::chrono::steady_clock;

/// The time that a wait has lasted, without that for which the process was suspended. The clock
/// runs on through SIGSTOP and a frozen cgroup, so those show only as a gap between two readings.
class Stopwatch {
 public:
  /// A waiter reads it at least this often.
  static constexpr auto interval = std::chrono::milliseconds(20);

  Clock::duration read() {
    const Clock::time_point now = Clock::now();
    return elapsed_ += std::min<Clock::duration>(now - std::exchange(last_, now), longest_gap);
  }

 private:
  static constexpr auto longest_gap = 10 * interval;

  Clock::time_point last_ = Clock::now();
  Clock::duration elapsed_{};
};

inline double in_seconds(Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace dlpar::detail
