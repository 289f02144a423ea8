// Chooses the settings of each new trial: from the sampler and an earlier search, within the
// budget.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include <dlpar/tune/allowed_settings.hpp>
#include <dlpar/tune/head_start.hpp>
#include <dlpar/tune/options.hpp>

namespace dlpar::detail {

class Proposer {
 public:
  /// For a search of so many `trials`.
  Proposer(std::vector<tune::Dimension> space, Index trials, const tune::SearchOptions& options,
           Constraint constraint = {})
      : space_(std::move(space)),
        sampler_(options.sampler),
        random_(options.seed),
        earlier_(carried_over(options.earlier, space_, random_.fork(tune::Schedule::trial_limit))),
        allowed_(std::move(constraint), space_.size()) {
    constexpr Index most_repeats = 5;
    const std::vector<tune::Evaluation> ranked = earlier_.leaders(tune::Schedule::trial_limit);
    guided_ = std::min(std::ssize(ranked), ceil_div(trials, Index{3}));
    for (const tune::Evaluation& leader : ranked) {
      if (leader.has_failed() || std::ssize(repeats_) == std::min(most_repeats, guided_)) break;
      if (allowed_.allows(leader.point) && std::ranges::count(repeats_, leader.point) == 0)
        repeats_.push_back(leader.point);
    }
  }

  const std::vector<tune::Dimension>& space() const { return space_; }
  const AllowedSettings& allowed() const { return allowed_; }
  /// Of a sampler that learns.
  std::optional<Index> parallel() const { return sampler_.parallel; }

  /// `known` is what this search has found.
  tune::Point propose(Index trial, std::vector<const tune::Evaluation*> known) const {
    if (trial < std::ssize(repeats_)) return repeats_[trial];
    // Never both, since losses on other data cannot be ranked with ours.
    if (trial < guided_) {
      known.clear();
      for (const tune::Evaluation& result : earlier_.evaluations) known.push_back(&result);
    }
    return allowed_.choose([&](Index attempt) {
      const Random own = random_.fork(trial + attempt * (tune::Schedule::trial_limit + 1));
      tune::Point point = sampler_.propose(space_, known, own);
      if (is_point(point, space_.size())) return point;
      throw Error(text("the sampler ", sampler_.name, " must propose ", space_.size(),
                       " coordinates from 0 to 1"));
    });
  }

 private:
  std::vector<tune::Dimension> space_;
  tune::AnySampler sampler_;
  Random random_;
  tune::History earlier_;
  AllowedSettings allowed_;
  Index guided_ = 0;  // So many trials go by the earlier search.
  std::vector<tune::Point> repeats_;
};

}  // namespace dlpar::detail
