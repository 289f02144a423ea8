// Where a `fit` starts, and where in an old log its rows go.
#pragma once

#include <optional>
#include <string_view>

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

}  // namespace dlpar::detail
