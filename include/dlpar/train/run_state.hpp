// Where a run stands. With the weights and the optimizer's state, it decides all that follows.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/description.hpp>
#include <dlpar/train/fit_options.hpp>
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
  Index pass_updates = 0;  ///< Of the layers that a variable batch updates in every pass.
  std::optional<FitPosition> fit = std::nullopt;
};

/// What a trainer remembers of its last `fit`.
struct Bookmark {
  std::optional<FitPosition> position = std::nullopt;
  bool is_to_be_continued = false;
  /// During a `fit`, for a callback that saves.
  std::function<std::vector<std::string>()> callback_states = {};
  std::weak_ptr<const HeldFile> claim = {};
};

}  // namespace dlpar::detail
