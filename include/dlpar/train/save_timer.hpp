// Says when a checkpoint is due by the clock. Workers' clocks differ, so they must ask together.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>

#include <dlpar/comm/collectives/butterfly.hpp>

namespace dlpar::detail {

class SaveTimer {
  using Seconds = std::chrono::duration<double>;

 public:
  explicit SaveTimer(Seconds period) : period_(period) {}

  void restart() { *this = SaveTimer(period_); }

  /// By this worker's clock alone, for workers that meet in every step and can vote there.
  bool has_run_out() const { return elapsed() >= period_; }

  /// Collective, after each step of workers that do not. They meet ever less often, but at least
  /// four times a period.
  bool has_run_out_for_any(Group& world) {
    if (++steps_ < next_meeting_) return false;
    std::array share{elapsed() / period_};
    Butterfly::all_reduce(world, share, [](double a, double b) { return std::max(a, b); });
    const double growth = share[0] > 0.25 ? 0.25 / share[0] : 1;
    next_meeting_ = steps_ + static_cast<Index>(growth * static_cast<double>(steps_));
    return share[0] >= 1;
  }

 private:
  Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }

  Seconds period_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Index steps_ = 0;
  Index next_meeting_ = 1;
};

}  // namespace dlpar::detail
