#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/optim/schedules.hpp>
#include <dlpar/train/stop_request.hpp>

namespace dlpar {
namespace detail {

struct RunState;

/// Throws if a `fit` cannot go on from there, and else says how it will.
using CheckRun = FunctionRef<std::string(const RunState&)>;

/// A run's hold on its checkpoint's file, on the worker that writes it.
class HeldFile;
using Claim = std::shared_ptr<const HeldFile>;

}  // namespace detail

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
  std::optional<Index> steps = std::nullopt;  ///< In place of `epochs`.
};

}  // namespace dlpar
