#pragma once

#include <functional>
#include <string>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/train/callbacks/callback.hpp>

namespace dlpar {

/// Stops when `patience` epochs in a row have not brought a new lowest `score`. Give each worker
/// its own. A checkpoint keeps its count. A further `fit` counts anew, against the same best score.
struct EarlyStopping {
  /// After each epoch; lower is better. It may be collective, like `evaluate`.
  std::function<double(const Progress&)> score;
  Index patience = 3;
  double least_gain = 0;  ///< Less does not count.
  /// After an epoch that is the best so far: the place to save the weights.
  std::function<void(const Progress&)> on_best = {};

  double best_score = detail::infinite<double>();
  Index epochs_since_best = 0;

  Control on_start(const Progress& progress) {
    if (!score || patience < 1) throw Error("EarlyStopping needs a score and a positive patience");
    if (progress.step == 0) epochs_since_best = 0;
    return verdict();
  }

  Control on_epoch(const Progress& progress) {
    const double now = score(progress);
    ++epochs_since_best;
    if (now < best_score - least_gain) {
      best_score = now;
      epochs_since_best = 0;
      if (on_best) on_best(progress);
    }
    return verdict();
  }

  std::string save_state() const {
    return detail::text(epochs_since_best, ' ', detail::exact_text(best_score));
  }

  void load_state(const std::string& state) {
    const std::size_t space = state.find(' ');
    const auto epochs = detail::parse_number<Index>(state.substr(0, space));
    const auto best = detail::parse_number<double>(state.substr(space + 1));
    if (!epochs || !best) throw Error("the checkpoint has the state of another callback");
    epochs_since_best = *epochs;
    best_score = *best;
  }

 private:
  Control verdict() const {
    return epochs_since_best < patience ? Control::proceed : Control::stop;
  }
};

}  // namespace dlpar
