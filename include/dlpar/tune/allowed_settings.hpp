// The points of a space that keep its budget.
#pragma once

#include <cmath>
#include <limits>

#include <string>
#include <utility>
#include <vector>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/tune/footprint.hpp>
#include <dlpar/tune/sampler.hpp>

namespace dlpar::detail {

class AllowedSettings {
 public:
  /// Without a constraint, all are allowed. Throws if it finds none.
  AllowedSettings(Constraint constraint, std::size_t dimensions)
      : constraint_(std::move(constraint)) {
    if (!constraint_) return;
    find_lightest(dimensions);
    if (allows(lightest_)) return;
    const tune::Footprint least = constraint_.predict(lightest_);  // It may throw a better reason.
    throw Error(text("search: no settings keep the budget of ", describe(constraint_.limit),
                     " for ", constraint_.use, ", with a headroom of ", constraint_.headroom,
                     "; the lightest that were found take ", describe(least)));
  }

  const Constraint& constraint() const { return constraint_; }

  bool allows(const tune::Point& point) const {
    return !constraint_ || share_at(point) <= 1 - constraint_.headroom;
  }

  /// The first allowed point among the attempts. A tight budget may allow too few to be hit by
  /// chance: then the settings that it depends on move towards the lightest.
  tune::Point choose(FunctionRef<tune::Point(Index attempt)> propose) const {
    constexpr Index attempts = 50;
    constexpr Index moves = 20;
    tune::Point point;
    for (Index attempt = 0; attempt < attempts; ++attempt) {
      point = propose(attempt);
      if (allows(point)) return point;
    }
    for (Index left = moves; left > 0; --left) {
      for (std::size_t d = 0; d < point.size(); ++d) {
        if (matters_[d])
          point[d] = std::lerp(point[d], lightest_[d], 1 / static_cast<double>(left));
      }
      if (allows(point)) return point;
    }
    return lightest_;
  }

  /// Of a point that has been trained. The headroom is not asked for, so that a search goes on
  /// after its device has been measured again.
  tune::Footprint footprint_of(const tune::Point& point) const {
    if (!constraint_) return {};
    const tune::Footprint footprint = constraint_.predict(point);
    if (constraint_.share_taken_by(footprint) <= 1) return footprint;
    throw Error(text("these settings take ", describe(footprint), ", and the budget is ",
                     describe(constraint_.limit),
                     "; start a new search, with this one as its `earlier`"));
  }

 private:
  /// Huge where there is no network, as when a kernel outgrows its image.
  double share_at(const tune::Point& point) const {
    try {
      return constraint_.share_taken_by(constraint_.predict(point));
    } catch (const Error&) {
      return std::numeric_limits<double>::max();
    }
  }

  /// From the best of some random points, along one dimension at a time.
  void find_lightest(std::size_t dimensions) {
    constexpr Index starts = 20;
    constexpr Index rounds = 2;
    constexpr Index steps = 8;
    lightest_.assign(dimensions, 0.5);
    matters_.assign(dimensions, false);
    double least = share_at(lightest_);
    const auto differs = [&](const tune::Point& point) {
      const double share = share_at(point);
      if (share >= least) return share > least;
      least = share;
      lightest_ = point;
      return true;
    };
    const std::vector<tune::Dimension> cube(dimensions);
    for (Index start = 0; start < starts; ++start)
      differs(tune::RandomSampler::propose(cube, Random(start)));
    for (Index round = 0; round < rounds; ++round) {
      for (std::size_t d = 0; d < dimensions; ++d) {
        tune::Point point = lightest_;
        for (Index step = 0; step <= steps; ++step) {
          point[d] = static_cast<double>(step) / steps;
          if (differs(point)) matters_[d] = true;
        }
      }
    }
  }

  Constraint constraint_;
  tune::Point lightest_;
  std::vector<bool> matters_;
};

}  // namespace dlpar::detail
