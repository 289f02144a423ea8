// A micro-batch is dealt to the workers in consecutive runs, and reaches the split layers in one or
// more passes.
#pragma once

#include <algorithm>

#include <dlpar/comm/mesh.hpp>
#include <dlpar/core/partition.hpp>
#include <dlpar/plan/arrangement.hpp>

namespace dlpar::detail {

/// Of `count` items, dealt in whole units, of which the last may be short.
inline Range deal(Index count, Index unit, Index parts, Range wanted) {
  const Partition units{ceil_div(count, unit), parts, unit};
  return {std::min(units.start(wanted.begin), count), std::min(units.start(wanted.end), count)};
}

/// All ranges of samples are places in the step's batch.
struct MicroBatch {
  /// In place of a pass's number: all of the samples.
  static constexpr Index whole = -1;

  Range samples = {};
  Mesh mesh = {};
  Scheme scheme = Scheme::all_at_once;
  Index chunk = 0;  ///< If positive, workers get whole chunks of so many samples.

  Range of_workers(Range ranks) const {
    const Range dealt = deal(samples.size(), std::max<Index>(chunk, 1), mesh.workers, ranks);
    return {samples.begin + dealt.begin, samples.begin + dealt.end};
  }
  Range of_worker(Index rank) const { return of_workers({rank, rank + 1}); }
  Range own() const { return of_worker(mesh.rank); }
  Range of_tensor_group() const { return of_workers(mesh.tensor_group()); }

  /// Their numbers in the batch.
  Range chunks_of(Range some) const {
    return {ceil_div(some.begin, chunk), ceil_div(some.end, chunk)};
  }

  /// Those in which anyone has samples.
  Index passes() const {
    if (scheme == Scheme::all_at_once) return 1;
    return std::min<Index>(mesh.tensor_size,
                           (scheme == Scheme::slices ? of_worker(0) : samples).size());
  }

  /// The samples that a worker brings to a pass.
  Range in_pass(Index pass, Index rank) const {
    const Range all = of_worker(rank);
    if (scheme == Scheme::all_at_once || pass == whole) return all;
    if (scheme == Scheme::take_turns)
      return rank % mesh.tensor_size == pass ? all : Range{all.begin, all.begin};
    const Range slice = Partition{all.size(), mesh.tensor_size}[pass];
    return {all.begin + slice.begin, all.begin + slice.end};
  }

  /// That the ranks before `end`, the start of a tensor group, bring to a pass.
  Index count_before(Index pass, Index end) const {
    if (scheme == Scheme::all_at_once || pass == whole) return of_workers({0, end}).size();
    const Index each = samples.size() / mesh.workers;
    const Index with_one_more = std::min(end, samples.size() % mesh.workers);
    const Index size = mesh.tensor_size;
    if (scheme == Scheme::take_turns)
      return end / size * each + Partition{with_one_more, size}[pass].size();
    return with_one_more * Partition{each + 1, size}[pass].size() +
           (end - with_one_more) * Partition{each, size}[pass].size();
  }
};

/// How a batch is cut into micro-batches.
struct Batching {
  Index batch = 0;
  Index count = 1;
  Index chunk = 0;
  Index unit = 1;  ///< Each begins at a multiple of it.

  Range operator[](Index i) const { return deal(batch, unit, count, {i, i + 1}); }
};

}  // namespace dlpar::detail
