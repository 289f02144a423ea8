// How many trials a search starts, and how far it takes them. All of it is in integers: a
// floating-point logarithm finds five brackets for 243 = 3^5, where there are six.
#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <vector>

#include <dlpar/core/error.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar::tune {

/// So many trials train until they have had so much in all.
struct Rung {
  Index trials = 0;
  Index resource = 0;

  bool operator==(const Rung&) const = default;
};

/// The best of each rung go on to the next.
using Bracket = std::vector<Rung>;

struct Schedule {
  static constexpr Index resource_limit = 1'000'000'000;
  static constexpr Index trial_limit = 1'000'000;  ///< Of a search that is run.

  std::vector<Bracket> brackets;
  /// If set, nobody waits for a rung to fill: one in so many of its results so far may go on.
  std::optional<Index> asynchronous_eta = std::nullopt;

  Index trials() const {
    Index sum = 0;
    for (const Bracket& bracket : brackets) sum += bracket.at(0).trials;
    return sum;
  }

  Index max_resource() const {
    Index most = 0;
    for (const Bracket& bracket : brackets) {
      for (const Rung& rung : bracket) most = std::max(most, rung.resource);
    }
    return most;
  }

  /// With each promoted trial going on from where it was. An asynchronous search takes some more.
  Index total_resource() const {
    Index sum = 0;
    for (const Bracket& bracket : brackets) {
      Index had = 0;
      for (const Rung& rung : bracket) {
        sum += rung.trials * (rung.resource - had);
        had = rung.resource;
      }
    }
    return sum;
  }
};

template <class M>
concept Method = requires(const M& method) {
  { method.schedule() } -> std::same_as<Schedule>;
};

}  // namespace dlpar::tune

namespace dlpar::detail {

/// The resources that rungs may have: the most, divided by each power of eta.
class Ladder {
 public:
  Ladder(Index most, Index eta, Index least) : most_(most) {
    require_count("max_resource", most, 1, tune::Schedule::resource_limit);
    require_count("eta", eta, 2, tune::Schedule::resource_limit);
    require_count("min_resource", least, 1, most);
    for (Index power = 1; power <= most / least; power *= eta) powers_.push_back(power);
  }

  Index most_halvings() const { return std::ssize(powers_) - 1; }
  Index power(Index exponent) const { return powers_[exponent]; }

  /// Each resource is rounded by itself, so the last is exactly the most.
  tune::Bracket bracket(Index trials, Index halvings) const {
    tune::Bracket rungs;
    for (Index i = 0; i <= halvings; ++i) {
      const Index divisor = power(halvings - i);
      rungs.push_back({std::max<Index>(trials / power(i), 1), (most_ + divisor / 2) / divisor});
    }
    return rungs;
  }

  /// By default with as many trials as leave one for the last rung.
  tune::Bracket steepest(std::optional<Index> trials) const {
    if (trials) require_count("trials", *trials, 1, tune::Schedule::trial_limit);
    return bracket(trials.value_or(powers_.back()), most_halvings());
  }

 private:
  Index most_;
  std::vector<Index> powers_;
};

inline void validate(const tune::Schedule& schedule) {
  if (schedule.brackets.empty()) throw Error("a search needs a bracket");
  for (const tune::Bracket& bracket : schedule.brackets) {
    if (bracket.empty()) throw Error("a bracket needs a rung");
    tune::Rung below{tune::Schedule::trial_limit, 0};
    for (const tune::Rung& rung : bracket) {
      require_count("the trials of a rung", rung.trials, 1, below.trials);
      require_count("the resource of a rung", rung.resource, below.resource + 1,
                    tune::Schedule::resource_limit);
      below = rung;
    }
  }
  require_count("the trials of a search", schedule.trials(), 1, tune::Schedule::trial_limit);
  require_count("eta", schedule.asynchronous_eta.value_or(2), 2, tune::Schedule::resource_limit);
}

}  // namespace dlpar::detail

namespace dlpar::tune {

/// Trains every trial to the end.
struct RandomSearch {
  Index max_resource = 81;
  Index trials = 20;

  Schedule schedule() const {
    return {{detail::Ladder(max_resource, 2, max_resource).steepest(trials)}};
  }
};

/// Keeps one trial in `eta` at each rung, and gives those `eta` times as much.
struct SuccessiveHalving {
  Index max_resource = 81;
  Index eta = 3;
  Index min_resource = 1;
  std::optional<Index> trials = std::nullopt;  ///< By default as many as leave one.

  Schedule schedule() const {
    return {{detail::Ladder(max_resource, eta, min_resource).steepest(trials)}};
  }
};

/// Successive halving from each first rung in turn, which protects trials that start slowly.
/// It follows the formula of Li et al. (2018), from which their first table differs.
struct Hyperband {
  Index max_resource = 81;
  Index eta = 3;
  Index min_resource = 1;
  Index sweeps = 1;  ///< Through all the brackets.

  Schedule schedule() const {
    const detail::Ladder ladder(max_resource, eta, min_resource);
    detail::require_count("sweeps", sweeps, 1, 10'000);
    const Index brackets = ladder.most_halvings() + 1;
    Schedule all;
    for (Index i = 0; i < sweeps * brackets; ++i) {
      const Index halvings = brackets - 1 - i % brackets;
      const Index trials = detail::ceil_div(brackets * ladder.power(halvings), halvings + 1);
      all.brackets.push_back(ladder.bracket(trials, halvings));
    }
    return all;
  }
};

/// Successive halving in which no worker waits for a rung to fill (Li et al., 2020). With trials in
/// parallel, its result depends on their timing.
struct Asha {
  Index max_resource = 81;
  Index eta = 3;
  Index min_resource = 1;
  std::optional<Index> trials = std::nullopt;  ///< By default as many as leave one.

  Schedule schedule() const {
    return {{detail::Ladder(max_resource, eta, min_resource).steepest(trials)}, eta};
  }
};

}  // namespace dlpar::tune
