#pragma once

#include <limits>

#include <dlpar/core/index.hpp>

namespace dlpar {

/// Sums over samples, the same on every worker. Means of no samples are NaN.
struct Metrics {
  Index samples = 0;  ///< Or the tokens or pixels, if each has a label. Ignored ones do not count.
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

}  // namespace dlpar
