// Books each result: with the scheduler, in the journal, and in which saved states are kept.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include <dlpar/tune/journal.hpp>
#include <dlpar/tune/scheduler.hpp>

namespace dlpar::detail {

class Ledger {
 public:
  /// Goes on from the journal, if there is one.
  Ledger(Scheduler scheduler, tune::Journal journal, const SearchIdentity& identity,
         const Description& trial)
      : scheduler_(std::move(scheduler)), journal_(std::move(journal)) {
    if (!journal_) return;
    open_ = journal_.open(journal_.file, identity, trial,
                          [&](const tune::Evaluation& result) { take(result); });
    // Only now, so that a journal that is refused loses nothing.
    discard_states();
  }

  Scheduler& scheduler() { return scheduler_; }

  /// Returns the trials that have ended.
  std::vector<Index> record(const tune::Evaluation& result) {
    if (open_) open_->append(result);
    std::vector<Index> ended = take(result);
    discard_states();
    return ended;
  }

  /// Leaves only the best state.
  void finish() {
    scheduler_.finish();
    for (const tune::Evaluation& result : scheduler_.history().evaluations)
      retire({result.trial, result.resource});
    discard_states();
  }

 private:
  using State = std::pair<Index, Index>;  // trial and resource

  State best_state() const { return {best_->trial, best_->resource}; }

  std::vector<Index> take(const tune::Evaluation& result) {
    std::vector<Index> ended = scheduler_.record(result);
    const tune::Evaluation& placed = scheduler_.history().evaluations.back();
    if (!best_ || placed.beats(*best_)) {
      if (std::exchange(best_is_retired_, false)) unwanted_.push_back(best_state());
      best_ = placed;
    }
    const tune::Bracket& rungs = scheduler_.history().schedule.brackets[placed.bracket];
    if (placed.rung > 0) retire({placed.trial, rungs[placed.rung - 1].resource});
    for (const Index trial : ended) retire({trial, scheduler_.latest(trial)->resource});
    return ended;
  }

  /// No trial will go on from it. The best is kept for as long as it is the best.
  void retire(State state) {
    if (state == best_state()) {
      best_is_retired_ = true;
    } else {
      unwanted_.push_back(state);
    }
  }

  void discard_states() {
    for (const auto& [trial, resource] : std::exchange(unwanted_, {})) {
      std::error_code only_wastes_space;
      if (journal_)
        std::filesystem::remove_all(journal_.state_of(trial, resource), only_wastes_space);
    }
  }

  Scheduler scheduler_;
  tune::Journal journal_;
  std::unique_ptr<OpenJournal> open_;
  std::optional<tune::Evaluation> best_;
  bool best_is_retired_ = false;
  std::vector<State> unwanted_;
};

}  // namespace dlpar::detail
