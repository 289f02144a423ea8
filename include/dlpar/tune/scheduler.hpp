// Decides what to train next. It knows nothing of workers or files, and its whole state follows
// from the results, so a journal needs to keep only those.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/tune/proposer.hpp>

namespace dlpar::detail {

class Scheduler {
 public:
  Scheduler(Proposer proposer, tune::Schedule schedule)
      : history_{proposer.space(), std::move(schedule)}, proposer_(std::move(proposer)) {
    history_.budget = proposer_.allowed().constraint().limit;
    history_.budget_use = proposer_.allowed().constraint().use;
    for (const tune::Bracket& rungs : history_.schedule.brackets) {
      const Index first = std::ssize(trials_);
      trials_.resize(first + rungs[0].trials, {.bracket = std::ssize(brackets_)});
      brackets_.push_back(
          {{first, std::ssize(trials_)}, first, std::vector<Standings>(rungs.size())});
    }
  }

  const tune::History& history() const { return history_; }
  void finish() { history_.is_finished = true; }

  /// An evaluation without its result, or nothing until another has ended. A paused trial is
  /// promoted only if it `is_at_hand`.
  std::optional<tune::Evaluation> next(FunctionRef<bool(Index trial)> is_at_hand) {
    while (first_open_ < std::ssize(brackets_) && is_complete(first_open_)) ++first_open_;
    for (Index bracket = first_open_; bracket < std::ssize(brackets_); ++bracket) {
      if (auto promoted = promote(bracket, is_at_hand)) return promoted;
      if (auto fresh = start(bracket)) return fresh;
      if (proposer_.parallel() && !eta()) break;
    }
    return std::nullopt;
  }

  /// Takes a result, of `next` or from a journal; its place and footprint are filled in. Returns
  /// the trials that have just lost their last chance to go on.
  std::vector<Index> record(tune::Evaluation result) {
    place(result);
    TrialState& trial = trials_[result.trial];
    const tune::Bracket& rungs = rungs_of(trial.bracket);
    std::vector<Standings>& standings = brackets_[trial.bracket].rungs;
    if (result.rung > 0) standings[result.rung - 1].paused.erase({trial.loss, result.trial});
    history_.resource_spent += history_.cost_of(result);
    trial = {trial.bracket, result.rung + 1, result.loss, std::ssize(history_.evaluations)};
    history_.evaluations.push_back(result);

    Standings& rung = standings[result.rung];
    const Entry entry{result.loss, result.trial};
    const Index rank = rung.rank_of(entry);
    rung.ranked.insert(rung.ranked.begin() + rank, entry);
    const Index places =
        result.rung + 1 < std::ssize(rungs) ? most_promoted(rungs, result.rung) : 0;
    std::vector<Index> ended;
    if (rank >= places || result.has_failed()) {
      ended.push_back(result.trial);
    } else {
      rung.paused.insert(entry);
    }
    if (places < std::ssize(rung.ranked) && rung.paused.erase(rung.ranked[places]) > 0)
      ended.push_back(rung.ranked[places].second);
    return ended;
  }

  /// The trial's last.
  const tune::Evaluation* latest(Index trial) const {
    return trials_[trial].rungs_done > 0 ? &history_.evaluations[trials_[trial].latest] : nullptr;
  }

 private:
  using Entry = std::pair<double, Index>;  // loss and trial

  struct Standings {
    std::vector<Entry> ranked;
    std::set<Entry> paused;  // that may yet go on

    Index rank_of(const Entry& entry) const {
      return std::lower_bound(ranked.begin(), ranked.end(), entry) - ranked.begin();
    }
  };

  struct BracketState {
    Range trials;
    Index next_trial;
    std::vector<Standings> rungs;
  };

  struct TrialState {
    Index bracket = 0;
    Index rungs_done = 0;
    double loss = 0;
    Index latest = 0;  // in the history
  };

  const tune::Bracket& rungs_of(Index bracket) const { return history_.schedule.brackets[bracket]; }
  std::optional<Index> eta() const { return history_.schedule.asynchronous_eta; }

  /// An asynchronous rung may get any number of results, up to all of the bracket's trials.
  Index most_promoted(const tune::Bracket& rungs, Index rung) const {
    return eta() ? std::max<Index>(rungs[0].trials / *eta(), 1) : rungs[rung + 1].trials;
  }

  /// How many of an asynchronous rung may go on by now. One does even if it has fewer than eta.
  Index places_so_far(Index bracket, Index rung, Index one_in) const {
    const Index results = std::ssize(brackets_[bracket].rungs[rung].ranked);
    return std::max<Index>(results / one_in, results >= rungs_of(bracket)[rung].trials ? 1 : 0);
  }

  /// How many rungs from the first have all their results. Failed trials leave places empty.
  Index full_rungs(Index bracket) const {
    const tune::Bracket& rungs = rungs_of(bracket);
    Index arrivals = rungs[0].trials;
    Index full = 0;
    for (const Standings& rung : brackets_[bracket].rungs) {
      if (std::ssize(rung.ranked) < std::min(arrivals, rungs[full].trials)) break;
      arrivals = rung.rank_of({tune::Evaluation{}.loss, 0});
      ++full;
    }
    return full;
  }

  bool is_complete(Index bracket) const {
    return !eta() && full_rungs(bracket) == std::ssize(rungs_of(bracket));
  }

  std::optional<tune::Evaluation> promote(Index bracket, FunctionRef<bool(Index)> is_at_hand) {
    const Index decided = eta() ? std::ssize(rungs_of(bracket)) : full_rungs(bracket);
    for (Index rung = decided - 1; rung >= 0; --rung) {
      Standings& standings = brackets_[bracket].rungs[rung];
      for (auto entry = standings.paused.begin(); entry != standings.paused.end(); ++entry) {
        if (eta() && standings.rank_of(*entry) >= places_so_far(bracket, rung, *eta())) break;
        const Index trial = entry->second;
        if (!is_at_hand(trial)) continue;
        standings.paused.erase(entry);
        return task(trial, latest(trial)->point);
      }
    }
    return std::nullopt;
  }

  std::optional<tune::Evaluation> start(Index bracket) {
    BracketState& state = brackets_[bracket];
    Index& trial = state.next_trial;
    while (trial < state.trials.end && trials_[trial].rungs_done > 0) ++trial;
    if (trial == state.trials.end) return std::nullopt;
    auto known = known_to(trial);
    if (!known) return std::nullopt;
    tune::Point point = proposer_.propose(trial, std::move(*known));
    return task(trial++, std::move(point));
  }

  /// What the sampler is shown for `trial`, or nothing if some of that is still to come.
  std::optional<std::vector<const tune::Evaluation*>> known_to(Index trial) const {
    std::vector<const tune::Evaluation*> known;
    if (!proposer_.parallel()) return known;
    const Index bracket = trials_[trial].bracket;
    const Index last = trial - *proposer_.parallel();
    for (Index earlier = brackets_[bracket].trials.begin; earlier <= last && !eta(); ++earlier) {
      if (trials_[earlier].rungs_done == 0) return std::nullopt;
    }
    for (const tune::Evaluation& result : history_.evaluations) {
      if (eta() || result.bracket < bracket || result.trial <= last) known.push_back(&result);
    }
    std::sort(known.begin(), known.end(), [](const auto* a, const auto* b) {
      return std::pair(a->trial, a->rung) < std::pair(b->trial, b->rung);
    });
    return known;
  }

  tune::Evaluation task(Index trial, tune::Point point) const {
    const TrialState& state = trials_[trial];
    return {.trial = trial,
            .bracket = state.bracket,
            .rung = state.rungs_done,
            .resource = rungs_of(state.bracket)[state.rungs_done].resource,
            .point = std::move(point)};
  }

  void place(tune::Evaluation& result) const {
    require_count("the trial", result.trial, 0, std::ssize(trials_) - 1);
    const TrialState& state = trials_[result.trial];
    const tune::Bracket& rungs = rungs_of(state.bracket);
    if (!is_finite(state.loss) || state.rungs_done == std::ssize(rungs) ||
        rungs[state.rungs_done].resource != result.resource)
      throw Error(text("trial ", result.trial, " is not due at resource ", result.resource));
    if (!is_point(result.point, history_.dimensions.size()))
      throw Error(text("the point of trial ", result.trial, " is not in the space"));
    result.bracket = state.bracket;
    result.rung = state.rungs_done;
    result.footprint = result.rung > 0 ? latest(result.trial)->footprint
                                       : proposer_.allowed().footprint_of(result.point);
  }

  tune::History history_;
  Proposer proposer_;
  std::vector<TrialState> trials_;
  std::vector<BracketState> brackets_;
  Index first_open_ = 0;
};

}  // namespace dlpar::detail
