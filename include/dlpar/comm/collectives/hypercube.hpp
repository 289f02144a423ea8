// Rounds in which rank r swaps with rank r xor 2^j.
//
// If the ranks are no power of two, pairs of them first merge until they are. The even rank of a
// pair hands its values to the odd one, sits out, and is handed the result.
#pragma once

#include <algorithm>
#include <bit>

#include <dlpar/comm/collectives/calls.hpp>
#include <dlpar/comm/group.hpp>

namespace dlpar::detail {

/// The corners of the largest hypercube that `ranks` ranks can fill.
struct Hypercube {
  /// Where the elements of a corner start.
  using Starts = FunctionRef<Index(int)>;

  constexpr explicit Hypercube(int ranks)
      : corners(static_cast<int>(std::bit_floor(static_cast<unsigned>(ranks)))),
        pairs(ranks - corners) {}

  constexpr int dimensions() const { return std::countr_zero(static_cast<unsigned>(corners)); }
  constexpr bool sits_out(int rank) const { return rank < 2 * pairs && rank % 2 == 0; }
  constexpr bool stands_in(int rank) const { return rank < 2 * pairs && rank % 2 == 1; }
  constexpr int corner_of(int rank) const { return rank < 2 * pairs ? rank / 2 : rank - pairs; }
  constexpr int first_rank_at(int corner) const { return corner + std::min(corner, pairs); }
  constexpr int active_rank_at(int corner) const { return first_rank_at(corner + 1) - 1; }

  /// What a rank that sits out adds to a critical path, beyond the cost of its stand-in.
  constexpr Traffic handing_over(Collective collective, int ranks, Index bytes) const {
    if (pairs == 0 || collective == Collective::broadcast) return {};
    return {1, collective == Collective::all_gather ? bytes / ranks : bytes};
  }

  static void sit_out(Group& group, const Buffer& share, const Buffer& result) {
    group.send(group.rank() + 1, share);
    group.flush();
    group.receive(group.rank() + 1, result);
  }

  /// Recursive halving, a reduce-scatter: each round gives away half of what is left.
  void halve(Group& group, const Buffer& values, Starts starts, const Reduction& reduce) const {
    const int corner = corner_of(group.rank());
    for (int distance = corners / 2; distance > 0; distance /= 2) {
      const int partner = active_rank_at(corner ^ distance);
      group.send(partner, values[around(corner ^ distance, distance, starts)]);
      group.receive(partner, values[around(corner, distance, starts)], reduce);
    }
  }

  /// Recursive doubling, an all-gather: each round swaps all that is known.
  void double_up(Group& group, const Buffer& values, Starts starts) const {
    const int corner = corner_of(group.rank());
    for (int distance = 1; distance < corners; distance *= 2) {
      const int partner = active_rank_at(corner ^ distance);
      group.send(partner, values[around(corner, distance, starts)]);
      group.receive(partner, values[around(corner ^ distance, distance, starts)]);
    }
  }

  int corners;
  int pairs;

 private:
  /// The elements of the `size` aligned corners around `corner`.
  static Range around(int corner, int size, Starts starts) {
    const int first = corner / size * size;
    return {starts(first), starts(first + size)};
  }
};

}  // namespace dlpar::detail
