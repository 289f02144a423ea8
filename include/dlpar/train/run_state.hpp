// Where a run stands. With the weights and the optimizer's state, it decides all that follows.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/train/progress.hpp>

namespace dlpar::detail {

/// In one call of `fit`. The order of the samples follows from the seed and the steps.
struct FitPosition {
  Index dataset_size = 0;
  Index batch = 0;
  bool shuffle = false;
  Progress progress = {};
  std::vector<std::string> callbacks = {};  ///< The states of those that have one.
};

/// Throws if a `fit` cannot go on from there.
using CheckPosition = FunctionRef<void(const FitPosition&)>;

struct RunState {
  std::uint64_t seed = 0;
  Index steps = 0;
  Index updates_in_turns = 0;
  std::optional<FitPosition> fit = std::nullopt;
};

/// What a trainer remembers of its last `fit`.
struct Bookmark {
  std::optional<FitPosition> position = std::nullopt;
  bool is_to_be_continued = false;
  /// During a `fit`, for a callback that saves.
  std::function<std::vector<std::string>()> callback_states = {};
};

}  // namespace dlpar::detail
