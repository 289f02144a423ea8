// In round j, rank r swaps its whole buffer with rank r xor 2^j. An all-reduce of n bytes on p
// ranks takes log2(p) messages of n bytes, the fewest rounds possible: best for short buffers.
#pragma once

#include <string_view>

#include <dlpar/comm/collectives/halving_doubling.hpp>

namespace dlpar {

struct Butterfly : Policy<Butterfly> {
  static constexpr std::string_view name = "butterfly";

  static void run(Group& group, const AllReduce& call) {
    const detail::Hypercube cube(group.size());
    const int rank = group.rank();
    if (cube.sits_out(rank)) return detail::Hypercube::sit_out(group, call.values, call.values);
    if (cube.stands_in(rank)) group.receive(rank - 1, call.values, call.reduce);

    const Buffer theirs = group.workspace(call.values);
    for (int distance = 1; distance < cube.corners; distance *= 2) {
      const int partner = cube.active_rank_at(cube.corner_of(rank) ^ distance);
      group.send(partner, call.values);
      group.receive(partner, theirs);
      group.flush();
      // Both put the lower rank's value first, so both get the same bits, even from NaN or -0.
      group.reduce(call.reduce, call.values, rank < partner ? call.values : theirs,
                   rank < partner ? theirs : call.values);
    }
    if (cube.stands_in(rank)) group.send(rank - 1, call.values);
  }

  /// The other collectives already take log2(p) rounds there.
  template <class Call>
  static void run(Group& group, const Call& call) {
    HalvingDoubling::run(group, call);
  }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    if (collective != Collective::all_reduce)
      return HalvingDoubling::cost(collective, ranks, bytes);
    const detail::Hypercube cube(ranks);
    const Index rounds = cube.dimensions() + (cube.pairs > 0 ? 1 : 0);
    return {rounds, rounds * bytes};
  }

  static constexpr Traffic critical_path(Collective collective, int ranks, Index bytes) {
    return cost(collective, ranks, bytes) +
           detail::Hypercube(ranks).handing_over(collective, ranks, bytes);
  }
};

#ifdef DLPAR_COMPILED
extern template struct Policy<Butterfly>;
#endif

}  // namespace dlpar
