// A log may hold several runs. This finds the one that a `fit` goes on with.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <ranges>
#include <string_view>
#include <vector>

#include <dlpar/train/progress.hpp>

namespace dlpar::detail {

inline constexpr std::string_view step_loss_name = "step/loss";
inline constexpr std::string_view epoch_loss_name = "epoch/loss";

/// Where a `fit` starts.
struct LogStart {
  Index step = 0;        ///< The trainer's steps so far.
  Index every = 1;       ///< Steps between rows
  bool retakes = false;  ///< Whether it takes steps again that a killed process may have logged.
  /// What a checkpoint has restored, and so what its run has logged at `step`.
  std::optional<Progress> restored = std::nullopt;
};

/// Where it writes.
struct LogPlace {
  Index run = 1;
  Index last_step = 0;  ///< That run's rows after this one give way.
};

/// Is shown each row of an old log.
class LoggedRuns {
 public:
  explicit LoggedRuns(const LogStart& start) : start_(start) {}

  void add(Index run, Index step, std::string_view name, double value) {
    Run& its = runs_[run];
    its.first = std::min(its.first, step);
    its.last = std::max(its.last, step);
    if (step != start_.step || !start_.restored) return;
    if (name == step_loss_name) its.agrees = is_near(value, start_.restored->last_step.loss());
    if (name == epoch_loss_name) its.agrees = is_near(value, start_.restored->this_epoch.loss());
  }

  void forget_from(Index run, Index step) {
    const auto found = runs_.find(run);
    if (found == runs_.end()) return;
    found->second.last = std::min(found->second.last, step - 1);
    if (step <= start_.step) found->second.agrees.reset();
  }

  /// In doubt it is a new run, which costs no row.
  LogPlace choose() const {
    std::vector<LogPlace> agreeing;
    std::vector<LogPlace> unknown;
    for (const auto& [number, run] : runs_) {
      const bool passes_start = run.first <= start_.step && run.last > start_.step - start_.every;
      if (start_.step > 0 && passes_start && run.agrees.value_or(true))
        (run.agrees.has_value() ? agreeing : unknown).push_back({number, run.last});
    }
    std::vector<LogPlace>& possible = agreeing.empty() ? unknown : agreeing;

    for (const LogPlace& place : std::views::reverse(possible)) {
      if (place.last_step <= start_.step) return {place.run, start_.step};
    }
    if (possible.size() == 1 && start_.restored) {
      if (start_.retakes) possible[0].last_step = start_.step;
      return possible[0];
    }
    return {runs_.empty() ? 1 : runs_.rbegin()->first + 1, start_.step};
  }

 private:
  struct Run {
    Index first = std::numeric_limits<Index>::max();
    Index last = 0;
    std::optional<bool> agrees;  ///< With the checkpoint's loss, if it has one at that step.
  };

  /// TensorBoard keeps a `float`, and a spreadsheet may round.
  static bool is_near(double logged, double exact) {
    return std::abs(logged - exact) <= 1e-6 * std::abs(exact);
  }

  LogStart start_;
  std::map<Index, Run> runs_;
};

}  // namespace dlpar::detail
