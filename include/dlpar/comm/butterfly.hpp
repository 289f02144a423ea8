// Recursive doubling: in round j, rank r swaps with rank r xor 2^j. An all-reduce of n bytes on p
// ranks takes log2(p) messages of n bytes, the fewest rounds possible: best for short buffers.
//
// If p is no power of two, pairs of ranks first merge until it is. The even rank of a pair hands
// its values to the odd one, sits out, and is handed the result.
#pragma once

#include <algorithm>
#include <bit>
#include <string_view>

#include <dlpar/comm/policy.hpp>

namespace dlpar {
namespace detail {

/// The corners of the largest hypercube that `ranks` ranks can fill.
struct Hypercube {
  constexpr explicit Hypercube(int ranks)
      : corners(static_cast<int>(std::bit_floor(static_cast<unsigned>(ranks)))),
        pairs(ranks - corners) {}

  constexpr int dimensions() const { return std::countr_zero(static_cast<unsigned>(corners)); }
  constexpr bool sits_out(int rank) const { return rank < 2 * pairs && rank % 2 == 0; }
  constexpr bool stands_in(int rank) const { return rank < 2 * pairs && rank % 2 == 1; }
  constexpr int corner_of(int rank) const { return rank < 2 * pairs ? rank / 2 : rank - pairs; }
  constexpr int first_rank_at(int corner) const { return corner + std::min(corner, pairs); }
  constexpr int active_rank_at(int corner) const { return first_rank_at(corner + 1) - 1; }

  /// The blocks of the `size` aligned corners around `corner`.
  constexpr Range blocks_around(int corner, int size, const Partition& blocks) const {
    const int first = corner / size * size;
    return {blocks.start(first_rank_at(first)), blocks.start(first_rank_at(first + size))};
  }

  int corners;
  int pairs;
};

}  // namespace detail

struct Butterfly : Policy<Butterfly> {
  static constexpr std::string_view name = "butterfly";

  static void run(Group& group, const AllReduce& call) {
    const detail::Hypercube cube(group.size());
    const int rank = group.rank();
    if (cube.sits_out(rank)) return delegate(group, call.values, call.values);
    if (cube.stands_in(rank)) group.receive(rank - 1, call.values, call.reduce);

    const Buffer theirs = group.scratch(call.values);
    for (int distance = 1; distance < cube.corners; distance *= 2) {
      const int partner = cube.active_rank_at(cube.corner_of(rank) ^ distance);
      group.send(partner, call.values);
      group.receive(partner, theirs);
      group.flush();
      // Both put the lower rank's value first, so both get the same bits, even from NaN or -0.
      call.reduce(call.values, (rank < partner ? call.values : theirs).data,
                  (rank < partner ? theirs : call.values).data);
    }
    if (cube.stands_in(rank)) group.send(rank - 1, call.values);
  }

  /// Recursive halving: each round gives away half of what is left.
  static void run(Group& group, const ReduceScatter& call) {
    const detail::Hypercube cube(group.size());
    const int rank = group.rank();
    if (cube.sits_out(rank)) return delegate(group, call.values, call.block(rank));
    if (cube.stands_in(rank)) group.receive(rank - 1, call.values, call.reduce);

    const int corner = cube.corner_of(rank);
    for (int distance = cube.corners / 2; distance > 0; distance /= 2) {
      const int partner = cube.active_rank_at(corner ^ distance);
      group.send(partner,
                 call.values[cube.blocks_around(corner ^ distance, distance, call.blocks)]);
      group.receive(partner, call.values[cube.blocks_around(corner, distance, call.blocks)],
                    call.reduce);
    }
    if (cube.stands_in(rank)) group.send(rank - 1, call.block(rank - 1));
  }

  static void run(Group& group, const AllGather& call) {
    const detail::Hypercube cube(group.size());
    const int rank = group.rank();
    if (cube.sits_out(rank)) return delegate(group, call.block(rank), call.values);
    if (cube.stands_in(rank)) group.receive(rank - 1, call.block(rank - 1));

    const int corner = cube.corner_of(rank);
    for (int distance = 1; distance < cube.corners; distance *= 2) {
      const int partner = cube.active_rank_at(corner ^ distance);
      group.send(partner, call.values[cube.blocks_around(corner, distance, call.blocks)]);
      group.receive(partner,
                    call.values[cube.blocks_around(corner ^ distance, distance, call.blocks)]);
    }
    if (cube.stands_in(rank)) group.send(rank - 1, call.values);
  }

  /// A binomial tree: the ranks that know double in each round.
  static void run(Group& group, const Broadcast& call) {
    const int place = group.neighbour(-call.root);
    for (int distance = 1; distance < group.size(); distance *= 2) {
      if (place >= distance && place < 2 * distance) {
        group.receive(group.neighbour(-distance), call.values);
      } else if (place < distance && place + distance < group.size()) {
        group.send(group.neighbour(distance), call.values);
      }
    }
  }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    const detail::Hypercube cube(ranks);
    const Index rounds = cube.dimensions() + (cube.pairs > 0 ? 1 : 0);
    if (collective == Collective::reduce_scatter) {
      return {rounds, cube.pairs > 0 ? bytes : bytes - bytes / ranks};
    }
    if (collective == Collective::all_gather) {
      Index blocks = cube.pairs > 0 ? ranks : 0;
      for (int size = 1; size < cube.corners; size *= 2) blocks += cube.first_rank_at(size);
      return {rounds, bytes / ranks * blocks};
    }
    return {rounds, rounds * bytes};
  }

 private:
  static void delegate(Group& group, const Buffer& share, const Buffer& result) {
    group.send(group.rank() + 1, share);
    group.flush();
    group.receive(group.rank() + 1, result);
  }
};

}  // namespace dlpar
