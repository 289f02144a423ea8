// Measures a link by all-reduces.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <vector>

#include <dlpar/backend/any_backend.hpp>
#include <dlpar/comm/collectives/automatic.hpp>
#include <dlpar/core/stopwatch.hpp>
#include <dlpar/perf/machine.hpp>

namespace dlpar::detail {

inline double seconds_between(Clock::time_point begin, Clock::time_point end) {
  return std::chrono::duration<double>(end - begin).count();
}

/// Collective: the greatest of each value.
inline void take_greatest(Group& group, std::span<double> values) {
  Butterfly::all_reduce(group, values, [](double a, double b) { return std::max(a, b); });
}

class LinkTimer {
 public:
  /// Collective.
  static perf::Link measure(Group& group, AnyBackend& backend) {
    if (group.size() == 1) return {};
    LinkTimer timer(group, backend);
    const double latency = timer.seconds_for(1, 31) / static_cast<double>(timer.path(1).messages);
    // The rate is a slope, since a link may let a first burst through faster.
    constexpr double long_enough = 0.04;
    Index count = longest >> 4;
    double shorter = timer.seconds_for(count / 4, 3);
    double longer = timer.seconds_for(count, 3);
    while (count < longest && longer < long_enough)
      shorter = std::exchange(longer, timer.seconds_for(count *= 4, 5));
    const Index quarter = count / 4;
    const auto bytes = static_cast<double>((timer.path(count) - timer.path(quarter)).bytes);
    perf::Link link{bytes / std::max(longer - shorter, longer / 2), latency};
    const auto sent = static_cast<double>(timer.path(quarter).bytes);
    if (group.processes() > 1)
      link.burst_bytes = std::max(sent - shorter * link.bytes_per_second, 0.0);
    return link;
  }

  LinkTimer(const LinkTimer&) = delete;
  LinkTimer& operator=(const LinkTimer&) = delete;
  ~LinkTimer() { group_.use(nullptr); }

 private:
  static constexpr Index longest = Index{1} << 22;

  LinkTimer(Group& group, AnyBackend& backend)
      : group_(group), backend_(backend), memory_(backend.allocate(longest, backend.scalar)) {
    group.use(backend_.stream());
  }

  Traffic path(Index count) const {
    return Automatic::critical_path(Collective::all_reduce, group_.size(),
                                    count * backend_.scalar.size);
  }

  /// The median, on the slowest rank.
  double seconds_for(Index count, int runs) {
    const Buffer values = memory_.buffer[{0, count}];
    std::vector<double> seconds(runs);
    for (double& elapsed : seconds) {
      backend_.zero(values);  // Gradients too are freshly written.
      backend_.drain();
      constexpr std::chrono::milliseconds to_save_up{30};
      if (count > 1 && group_.processes() > 1) std::this_thread::sleep_for(to_save_up);
      group_.barrier();
      const Clock::time_point begin = Clock::now();
      Automatic::execute(group_, AllReduce{values, backend_.sum()});
      backend_.drain();
      elapsed = seconds_between(begin, Clock::now());
    }
    take_greatest(group_, seconds);
    std::sort(seconds.begin(), seconds.end());
    return seconds[runs / 2];
  }

  Group& group_;
  AnyBackend& backend_;
  Memory memory_;
};

}  // namespace dlpar::detail
