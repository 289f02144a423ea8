#pragma once

#include <algorithm>
#include <functional>
#include <map>

#include <dlpar/core/compiled.hpp>
#include <dlpar/tune/history.hpp>

namespace dlpar::tune {

DLPAR_INLINE std::vector<Evaluation> History::leaders(Index count) const {
  std::map<Index, const Evaluation*> best_of_trial;
  for (const Evaluation& evaluation : evaluations) {
    const Evaluation*& best = best_of_trial[evaluation.trial];
    if (best == nullptr || evaluation.beats(*best)) best = &evaluation;
  }
  std::vector<Evaluation> ranked;
  ranked.reserve(best_of_trial.size());
  for (const auto& [trial, best] : best_of_trial) ranked.push_back(*best);
  std::sort(ranked.begin(), ranked.end(), std::mem_fn(&Evaluation::beats));
  ranked.resize(std::clamp<Index>(count, 0, std::ssize(ranked)));
  return ranked;
}

}  // namespace dlpar::tune
