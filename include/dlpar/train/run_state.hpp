// Where a run stands. With the weights and the optimizer's state, it decides all that follows.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/description.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/train/progress.hpp>

namespace dlpar::detail {

struct FitDescription {
  Description data = {};
  Description settings = {};       ///< What the run may change on its way.
  std::string first_weights = {};  ///< A digest, if they were loaded.

  /// It is not in a file of version 1, nor in a trial's, whose search keeps it.
  bool is_known() const { return !data.empty(); }
};

/// In one call of `fit`. The order of the samples follows from the seed and the steps.
struct FitPosition {
  Index dataset_size = 0;
  Index batch = 0;
  Index steps_per_epoch = 0;
  bool shuffle = false;
  Progress progress = {};
  std::vector<std::string> callbacks = {};  ///< The states of those that have one.
  FitDescription description = {};
};

struct RunState {
  std::uint64_t seed = 0;
  Index steps = 0;
  Index updates_in_turns = 0;
  std::optional<FitPosition> fit = std::nullopt;
};

/// Throws if a `fit` cannot go on from there, and else says how it will.
using CheckRun = FunctionRef<std::string(const RunState&)>;

/// A run's hold on its checkpoint's file, on the worker that writes it.
class HeldFile;
using Claim = std::shared_ptr<const HeldFile>;

/// What a trainer remembers of its last `fit`.
struct Bookmark {
  std::optional<FitPosition> position = std::nullopt;
  bool is_to_be_continued = false;
  /// During a `fit`, for a callback that saves.
  std::function<std::vector<std::string>()> callback_states = {};
  std::weak_ptr<const HeldFile> claim = {};
};

}  // namespace dlpar::detail
