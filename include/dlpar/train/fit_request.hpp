// What a call of `fit` asks for, and whether that continues the run of a checkpoint.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/train/fit_options.hpp>
#include <dlpar/train/run_state.hpp>

namespace dlpar::detail {

inline double checked_factor(double factor) {
  if (is_finite(factor) && factor >= 0) return factor;
  throw Error(text("the factor on the learning rate is ", factor));
}

/// Collective.
inline void check_fit_options(Group& world, const FitOptions& options, Index samples) {
  const Checkpointing& checkpoints = options.checkpoints;
  require_agreement(world, "fit",
                    {{"the epochs", options.epochs},
                     {"the steps", options.steps.value_or(-1)},
                     {"shuffling", options.shuffle},
                     {"the steps between checkpoints", checkpoints.every},
                     {"whether there are checkpoints", static_cast<bool>(checkpoints.save)}});
  if (options.batch < 1) throw Error(text("fit: the batch must be positive, not ", options.batch));
  if (samples == 0) throw Error("fit: the dataset is empty");
  if (!options.schedule) throw Error("fit: the schedule is empty");
  if (checkpoints.every < 0) throw Error("fit: the steps between checkpoints are negative");
  require_count("fit: steps", options.steps.value_or(0), 0, Shape::max_elements / options.batch);
  const Index most_epochs = Shape::max_elements / samples;
  if (options.epochs < 0 || options.epochs > most_epochs)
    throw Error(text("fit: epochs must be from 0 to ", most_epochs, ", not ", options.epochs));
}

struct Continuation {
  Index step = 0;
  std::string changes = {};  ///< What this call does otherwise than that run, in words.

  /// The run has no step left in which they could take effect.
  void refuse_changes() const {
    if (changes.empty()) return;
    throw Error(text("the checkpoint's run has finished, and this one is another: ", changes,
                     "; to start anew, delete the checkpoint or name another"));
  }
};

struct FitRequest {
  const FitOptions& options;
  Index samples = 0;
  Index steps_per_epoch = 1;
  std::size_t callback_states = 0;
  std::uint64_t seed = 0;
  FitDescription description = {};

  Index batch() const { return std::min(options.batch, samples); }
  Index steps() const { return options.steps.value_or(options.epochs * steps_per_epoch); }
  Index epochs() const { return ceil_div(steps(), steps_per_epoch); }

  /// Places in the epoch's order. The last batch takes all that are left.
  Range batch_at(Index step) const {
    const auto start = [&](Index i) { return i < steps_per_epoch ? i * batch() : samples; };
    return {start(step), start(step + 1)};
  }
  Index largest_batch() const { return std::max(batch(), batch_at(steps_per_epoch - 1).size()); }

  /// A run keeps its steps, even if its last batch would now join the one before, or no longer.
  void keep_batches_of(const FitPosition& saved) {
    if (saved.dataset_size == samples && saved.batch == batch())
      steps_per_epoch = saved.steps_per_epoch;
  }

  SchedulePoint point_at(Index step) const {
    return {step, steps(), step / steps_per_epoch, steps_per_epoch};
  }
  double rate_at(Index step) const { return checked_factor(options.schedule(point_at(step))); }

  bool has_data_of(const FitPosition& saved) const { return data_differences(saved).empty(); }

  /// Throws if this is another run.
  Continuation continue_from(const FitPosition& saved, std::uint64_t saved_seed) const {
    require_same(saved.dataset_size == samples || options.allow_other_data,
                 text(saved.dataset_size, " samples"), text(samples, other_data_advice));
    std::vector<Difference> changes = data_differences(saved);
    if (!changes.empty() && !options.allow_other_data) {
      throw Error(
          text("the checkpoint's run had other data: ", summary_of(changes), other_data_advice));
    }
    require_same(saved.batch == std::min(options.batch, saved.dataset_size),
                 text("a batch of ", saved.batch), text(batch()));
    require_same(saved.shuffle == options.shuffle, saved.shuffle ? "shuffling" : "no shuffling",
                 options.shuffle ? "it" : "none");
    // A run may gain or lose all its callbacks with state; else they are matched in order.
    require_same(callback_states == saved.callbacks.size() || callback_states == 0 ||
                     saved.callbacks.empty(),
                 text("the states of ", saved.callbacks.size(), " callbacks"),
                 text(callback_states));

    const Index step = step_after(saved);
    require_same(step <= steps(), text("taken ", step, " steps"), text("only ", steps()));
    if (saved.dataset_size == samples) require_same_schedule(saved);
    if (is_comparable(saved)) note_changes(saved.description, saved_seed, changes);
    const Continuation continuation{step, summary_of(changes)};
    if (step == steps()) continuation.refuse_changes();
    return continuation;
  }

  /// Throws likewise. `own_steps` are those that the trainer has had from earlier calls.
  std::string words_on_resuming(const RunState& saved, Index own_steps) const {
    if (!saved.fit)
      return text("starting from its weights, which have had ", saved.steps, " steps");
    const auto [step, changes] = continue_from(*saved.fit, saved.seed);
    if (step == steps() && step > 0 && saved.steps <= own_steps) {
      throw Error(
          "this trainer has finished that run already, so nothing would be trained; give each fit "
          "a checkpoint of its own, or more epochs");
    }
    return text("resuming at step ", step, " of ", steps(), step == steps() ? ", the last" : "",
                changes.empty() ? "" : "; ", changes,
                saved.fit->description.is_known() ? "" : "; this file does not say on what data");
  }

 private:
  static constexpr const char* other_data_advice =
      "; to start anew, delete the checkpoint or name another, and to go on with this data, set "
      "FitOptions::allow_other_data";

  static void require_same(bool same, const std::string& had, const std::string& has) {
    if (!same) throw Error(text("the checkpoint's run had ", had, ", but this one has ", has));
  }

  bool is_comparable(const FitPosition& saved) const {
    return description.is_known() && saved.description.is_known();
  }

  std::vector<Difference> data_differences(const FitPosition& saved) const {
    if (!is_comparable(saved)) return {};
    return description.data.differences_from(saved.description.data);
  }

  /// With another number of samples, the epoch under way starts again.
  Index step_after(const FitPosition& saved) const {
    if (saved.dataset_size == samples) return saved.progress.step;
    const Index done = saved.progress.step / saved.steps_per_epoch;
    require_same(done <= epochs(), text("taken ", done, " epochs"), text("only ", epochs()));
    return done * steps_per_epoch;
  }

  void require_same_schedule(const FitPosition& saved) const {
    const Progress& then = saved.progress;
    // More epochs stretch a schedule, so it can be compared only if there are as many.
    if (then.step == 0 || then.steps != steps()) return;
    const auto gives = [&](double rate) { return std::abs(rate - then.lr_factor) <= 1e-9 * rate; };
    const double rate = rate_at(then.step - 1);
    if (gives(rate)) return;
    // The factor in a file of version 1 counts a warm-up's epochs for the schedule after it.
    SchedulePoint unshifted = point_at(then.step - 1);
    unshifted.steps_per_epoch = 0;
    require_same(!saved.description.is_known() && gives(options.schedule(unshifted)),
                 text("a schedule that gives ", then.lr_factor, " at step ", then.step),
                 text(rate));
  }

  void note_changes(const FitDescription& saved, std::uint64_t saved_seed,
                    std::vector<Difference>& changes) const {
    for (Difference& change : description.settings.differences_from(saved.settings))
      changes.push_back(std::move(change));
    if (seed != saved_seed)
      changes.push_back({"the seed, which a run keeps,", text(saved_seed), text(seed)});
    if (description.first_weights == saved.first_weights) return;
    if (!description.first_weights.empty()) {
      throw Error(
          "the checkpoint's run did not start from the weights that this one has loaded; to "
          "start anew, delete the checkpoint or name another, and to go on, load no weights");
    }
    changes.push_back({"its start", "from loaded weights", "from none"});
  }
};

}  // namespace dlpar::detail
