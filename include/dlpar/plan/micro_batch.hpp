// A step takes its batch in rounds, one for each micro-batch. A round is dealt to the workers in
// consecutive runs, and reaches the split layers in one or more turns.
#pragma once

#include <algorithm>

#include <dlpar/core/partition.hpp>
#include <dlpar/plan/arrangement.hpp>

namespace dlpar::detail {

/// Workers stand in groups of consecutive ranks. Those of a group are partners: they split layers
/// among themselves. Ranks beyond the workers only serve.
struct Grid {
  int workers = 1;
  int group_size = 1;
  int rank = 0;

  bool works() const { return rank < workers; }
  /// Among its partners.
  int member() const { return rank % group_size; }
  Range partners() const { return {rank - member(), rank - member() + group_size}; }
};

/// All ranges are places in the step's batch.
struct Round {
  Range samples = {};
  Grid grid = {};
  Scheme scheme = Scheme::all_at_once;

  Range of_workers(Range ranks) const {
    const Partition dealt{samples.size(), grid.workers};
    return {samples.begin + dealt.start(ranks.begin), samples.begin + dealt.start(ranks.end)};
  }
  Range of_worker(Index rank) const { return of_workers({rank, rank + 1}); }
  Range own() const { return of_worker(grid.rank); }
  Range of_partners() const { return of_workers(grid.partners()); }

  /// Those in which anyone has samples. No turn has more than the first.
  Index turns() const {
    if (scheme == Scheme::all_at_once) return 1;
    return std::min<Index>(grid.group_size,
                           (scheme == Scheme::slices ? of_worker(0) : samples).size());
  }

  /// The samples that a worker brings to a turn.
  Range in_turn(Index turn, Index rank) const {
    const Range all = of_worker(rank);
    if (scheme == Scheme::all_at_once) return all;
    if (scheme == Scheme::take_turns)
      return rank % grid.group_size == turn ? all : Range{all.begin, all.begin};
    const Range slice = Partition{all.size(), grid.group_size}[turn];
    return {all.begin + slice.begin, all.begin + slice.end};
  }

  Index count_in_turn(Index turn, Range ranks) const {
    Index count = 0;
    for (Index rank = ranks.begin; rank < ranks.end; ++rank) count += in_turn(turn, rank).size();
    return count;
  }
};

}  // namespace dlpar::detail
