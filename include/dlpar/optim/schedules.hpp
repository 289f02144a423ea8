// A schedule gives the factor on the optimizer's learning rate for each step of a `fit`.
#pragma once

#include <cmath>
#include <functional>
#include <numbers>

#include <dlpar/core/error.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar {

struct SchedulePoint {
  Index step = 0;             ///< Steps before this one.
  Index steps = 1;            ///< In the whole run.
  Index epoch = 0;            ///< Epochs before this one.
  Index steps_per_epoch = 0;  ///< 0 if it is not known.
};

using RateSchedule = std::function<double(const SchedulePoint&)>;

struct ConstantRate {
  constexpr double operator()(const SchedulePoint& /*point*/) const { return 1; }
};

/// Multiplies by `factor` after every `epochs` epochs, like PyTorch's `StepLR`.
struct StepDecay {
  Index epochs = 1;
  double factor = 0.1;

  double operator()(const SchedulePoint& point) const {
    if (epochs < 1) throw Error(detail::text("StepDecay: epochs must be positive, not ", epochs));
    const Index drops = point.epoch / epochs;
    return std::pow(factor, static_cast<double>(drops));
  }
};

/// Half a cosine from 1 down to `last` over the run, like `CosineAnnealingLR` stepped each batch.
struct CosineDecay {
  double last = 0;

  double operator()(const SchedulePoint& point) const {
    const double done = static_cast<double>(point.step) / static_cast<double>(point.steps);
    return last + (1 - last) * (1 + std::cos(std::numbers::pi * done)) / 2;
  }
};

/// Krizhevsky's: three equal drops, after each quarter of the run, from 1 down to `last`.
struct QuarterlyDecay {
  double last = 1.0 / 250;

  double operator()(const SchedulePoint& point) const {
    const Index drops = 4 * point.step / point.steps;
    return std::pow(last, static_cast<double>(drops) / 3);
  }
};

/// Rises in a straight line from `first` to 1 over `steps` steps; `then` has the remaining steps,
/// and counts its steps and epochs from there.
struct WarmUp {
  Index steps = 0;
  double first = 0;
  RateSchedule then = ConstantRate{};

  double operator()(const SchedulePoint& point) const {
    if (steps < 0) throw Error(detail::text("WarmUp: steps must not be negative, not ", steps));
    if (point.step < steps)
      return first + (1 - first) * static_cast<double>(point.step) / static_cast<double>(steps);
    const Index step = point.step - steps;
    const Index epoch = point.steps_per_epoch > 0 ? step / point.steps_per_epoch : point.epoch;
    return then({step, point.steps - steps, epoch, point.steps_per_epoch});
  }
};

}  // namespace dlpar
