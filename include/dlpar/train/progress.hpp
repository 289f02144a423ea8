// What a trainer reports, and how callbacks hear of it.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <dlpar/core/index.hpp>

namespace dlpar {

/// Sums over samples, the same on every worker. Means of no samples are NaN.
struct Metrics {
  Index samples = 0;
  double total_loss = 0;
  double hits = 0;
  double top_k_hits = 0;

  double loss() const { return total_loss / static_cast<double>(samples); }
  double accuracy() const { return hits / static_cast<double>(samples); }

  /// The share of samples whose class is among the first `TrainerOptions::top_k`.
  double top_k_accuracy() const { return top_k_hits / static_cast<double>(samples); }

  Metrics& operator+=(const Metrics& more) {
    samples += more.samples;
    total_loss += more.total_loss;
    hits += more.hits;
    top_k_hits += more.top_k_hits;
    return *this;
  }
};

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

  double samples_per_second() const {
    return seconds > 0 ? static_cast<double>(samples) / seconds : 0;
  }
  double seconds_left() const {
    return step > 0 ? seconds * static_cast<double>(steps - step) / static_cast<double>(step) : 0;
  }
};

/// What a callback may return. If one worker's says `stop`, all stop after the same step.
enum class Control : std::uint8_t { proceed, stop };

/// Callbacks run on every worker, so they may make collective calls, such as `evaluate`.
template <class C>
concept Callback = requires(C& callback, const Progress& progress) {
  callback.on_step(progress);
} || requires(C& callback, const Progress& progress) { callback.on_epoch(progress); };

/// Makes a callback of a lambda: `OnStep{[](const Progress& progress) { ... }}`.
template <std::invocable<const Progress&> Function>
struct OnStep {
  Function on_step;
};
template <class Function>
OnStep(Function) -> OnStep<Function>;

template <std::invocable<const Progress&> Function>
struct OnEpoch {
  Function on_epoch;
};
template <class Function>
OnEpoch(Function) -> OnEpoch<Function>;

namespace detail {

/// What the callbacks of one worker have answered.
struct Votes {
  bool cast = false;  ///< Follows from their types, so all workers know whether to compare votes.
  bool stop = false;

  template <class Call>
  void ask(Call call) {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
    } else {
      const Control answer = call();
      cast = true;
      stop = stop || answer == Control::stop;
    }
  }

  template <Callback C>
  void notify(C& callback, const Progress& progress, bool ends_epoch) {
    if constexpr (requires { callback.on_step(progress); }) {
      ask([&] { return callback.on_step(progress); });
    }
    if constexpr (requires { callback.on_epoch(progress); }) {
      if (ends_epoch) ask([&] { return callback.on_epoch(progress); });
    }
  }
};

}  // namespace detail
}  // namespace dlpar
