// What a search has found so far.
#pragma once

#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/tune/dimension.hpp>
#include <dlpar/tune/footprint.hpp>
#include <dlpar/tune/methods.hpp>

namespace dlpar::tune {

/// One trial at one rung.
struct Evaluation {
  Index trial = 0;  ///< From 0, through the brackets in their order.
  Index bracket = 0;
  Index rung = 0;
  Index resource = 0;  ///< That the trial has had in all.
  /// Infinite if it has failed.
  double loss = std::numeric_limits<double>::infinity();
  double seconds = 0;  ///< Since its last rung.
  std::string failure = {};
  Point point = {};
  Footprint footprint = {};  ///< As predicted, under a budget.

  bool has_failed() const { return !detail::is_finite(loss); }

  /// Of equals, the earlier trial wins, so the order in which results come decides nothing.
  bool beats(const Evaluation& other) const {
    return std::tie(loss, trial, rung) < std::tie(other.loss, other.trial, other.rung);
  }
};

struct History {
  std::vector<Dimension> dimensions;
  Schedule schedule;
  std::vector<Evaluation> evaluations = {};  ///< In the order in which they ended.
  Index resource_spent = 0;
  bool is_finished = false;
  Footprint budget = {};        ///< The limits; 0 is none.
  std::string budget_use = {};  ///< Its batch and device, in words.

  bool has_budget() const { return budget != Footprint{}; }

  /// What its trial has trained since the rung before.
  Index cost_of(const Evaluation& result) const {
    const Bracket& rungs = schedule.brackets[result.bracket];
    return result.resource - (result.rung > 0 ? rungs[result.rung - 1].resource : 0);
  }

  /// The best evaluation of each of the best `count` trials, the best first.
  std::vector<Evaluation> leaders(Index count) const;
};

}  // namespace dlpar::tune

#ifndef DLPAR_COMPILED
#include <dlpar/tune/history_impl.hpp>
#endif
