// What a trainer reports.
#pragma once

#include <cstdint>

#include <dlpar/core/shape.hpp>
#include <dlpar/nn/metrics/metrics.hpp>

namespace dlpar {

enum class StopReason : std::uint8_t { finished, callback, request };

/// The state of one call of `fit`, just after a step.
struct Progress {
  int rank = 0;
  Index epoch = 0;  ///< The current one, from 1.
  Index epochs = 0;
  Index step = 0;  ///< Steps done.
  Index steps = 0;
  Index samples = 0;  ///< Samples done.
  double lr_factor = 1;
  double seconds = 0;  ///< Spent in steps, without callbacks. It differs between workers.
  /// Under an asynchronous policy, callbacks see these two for their own worker's samples only.
  Metrics last_step = {};
  Metrics this_epoch = {};
  StopReason reason = StopReason::finished;  ///< For which `fit` has returned.
  Index earlier_steps = 0;                   ///< That the trainer had taken before this `fit`.
  Shape input_shape = {};                    ///< Of one sample.
  bool resumed = false;                      ///< Whether this `fit` went on from a checkpoint.
  /// That `seconds` leave out, since a reproducible run's checkpoint keeps no time.
  Index untimed_steps = 0;
  Index untimed_samples = 0;

  double samples_per_second() const {
    return seconds > 0 ? static_cast<double>(samples - untimed_samples) / seconds : 0;
  }
  double seconds_left() const {
    const Index timed = step - untimed_steps;
    return timed > 0 ? seconds * static_cast<double>(steps - step) / static_cast<double>(timed) : 0;
  }
};

}  // namespace dlpar
