// What a trainer reports.
#pragma once

#include <cstdint>
#include <limits>

#include <dlpar/core/shape.hpp>

namespace dlpar {

/// Sums over samples, the same on every worker. Means of no samples are NaN.
struct Metrics {
  Index samples = 0;
  double total_loss = 0;
  double hits = 0;
  double top_k_hits = 0;
  bool has_accuracy = true;  ///< If the loss has none, both accuracies are NaN.

  double loss() const { return total_loss / static_cast<double>(samples); }
  double accuracy() const { return share_of(hits); }

  /// The share of samples whose class is among the first `TrainerOptions::top_k`.
  double top_k_accuracy() const { return share_of(top_k_hits); }

  Metrics& operator+=(const Metrics& more) {
    samples += more.samples;
    total_loss += more.total_loss;
    hits += more.hits;
    top_k_hits += more.top_k_hits;
    has_accuracy = has_accuracy && more.has_accuracy;
    return *this;
  }

 private:
  double share_of(double count) const {
    return has_accuracy ? count / static_cast<double>(samples)
                        : std::numeric_limits<double>::quiet_NaN();
  }
};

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

  double samples_per_second() const {
    return seconds > 0 ? static_cast<double>(samples) / seconds : 0;
  }
  double seconds_left() const {
    return step > 0 ? seconds * static_cast<double>(steps - step) / static_cast<double>(step) : 0;
  }
};

}  // namespace dlpar
