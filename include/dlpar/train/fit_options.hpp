#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/optim/schedules.hpp>
#include <dlpar/train/run_state.hpp>
#include <dlpar/train/stop_request.hpp>

namespace dlpar {

/// `io::checkpoints` makes one. Its members are for the library.
struct Checkpointing {
  /// Collective, like `save`. Before it changes anything, it shows what it has found. No other run
  /// can use the file for as long as the result is held.
  std::function<detail::Claim(detail::CheckRun)> load = {};
  std::function<void()> save = {};
  /// Brings back, under another name, what the last save has replaced. Returns words on that.
  std::function<std::string()> rescue = {};
  Index every = 0;  ///< Steps between saves, or 0 for every epoch. The last step is saved too.
  std::chrono::duration<double> period = {};  ///< The longest time between saves.
};

struct FitOptions {
  Index epochs = 1;
  Index batch = 128;  ///< Of all workers together. The last of an epoch may differ.
  bool shuffle = true;
  RateSchedule schedule = ConstantRate{};
  Checkpointing checkpoints = {};
  std::optional<StopRequest> stop = std::nullopt;
  bool allow_other_data = false;  ///< Than that of the checkpoint from which it goes on.
};

namespace detail {

inline double checked_factor(double factor) {
  if (is_finite(factor) && factor >= 0) return factor;
  throw Error(text("the factor on the learning rate is ", factor));
}

/// Collective.
inline void check_fit_options(Group& world, const FitOptions& options, Index samples) {
  const Checkpointing& checkpoints = options.checkpoints;
  require_agreement(world, "fit",
                    {{"the epochs", options.epochs},
                     {"shuffling", options.shuffle},
                     {"the steps between checkpoints", checkpoints.every},
                     {"whether there are checkpoints", static_cast<bool>(checkpoints.save)}});
  if (options.batch < 1) throw Error(text("fit: the batch must be positive, not ", options.batch));
  if (samples == 0) throw Error("fit: the dataset is empty");
  if (!options.schedule) throw Error("fit: the schedule is empty");
  if (checkpoints.every < 0) throw Error("fit: the steps between checkpoints are negative");
  const Index most_epochs = Shape::max_elements / samples;
  if (options.epochs < 0 || options.epochs > most_epochs)
    throw Error(text("fit: epochs must be from 0 to ", most_epochs, ", not ", options.epochs));
}

}  // namespace detail
}  // namespace dlpar
