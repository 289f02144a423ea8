// Rabenseifner's algorithm: a reduce-scatter by recursive halving, then an all-gather by recursive
// doubling. If p is a power of two, an all-reduce sends as few bytes as the ring, in 2 log2(p)
// rounds: best for buffers of middling length.
#pragma once

#include <string_view>

#include <dlpar/comm/collectives/hypercube.hpp>
#include <dlpar/comm/collectives/policy.hpp>
#include <dlpar/comm/collectives/tree.hpp>

namespace dlpar {

struct HalvingDoubling : Policy<HalvingDoubling> {
  static constexpr std::string_view name = "halving-doubling";

  static void run(Group& group, const AllReduce& call) {
    const Cube cube(group.size());
    const int rank = group.rank();
    if (cube.sits_out(rank)) return Cube::sit_out(group, call.values, call.values);
    if (cube.stands_in(rank)) group.receive(rank - 1, call.values, call.reduce);
    const auto starts = [&](int corner) {
      return Partition{call.values.count, cube.corners}.start(corner);
    };
    cube.halve(group, call.values, starts, call.reduce);
    group.flush();
    cube.double_up(group, call.values, starts);
    if (cube.stands_in(rank)) group.send(rank - 1, call.values);
  }

  static void run(Group& group, const ReduceScatter& call) {
    const Cube cube(group.size());
    const int rank = group.rank();
    if (cube.sits_out(rank)) return Cube::sit_out(group, call.values, call.block(rank));
    if (cube.stands_in(rank)) group.receive(rank - 1, call.values, call.reduce);
    cube.halve(
        group, call.values,
        [&](int corner) { return call.blocks.start(cube.first_rank_at(corner)); }, call.reduce);
    if (cube.stands_in(rank)) group.send(rank - 1, call.block(rank - 1));
  }

  static void run(Group& group, const AllGather& call) {
    const Cube cube(group.size());
    const int rank = group.rank();
    if (cube.sits_out(rank)) return Cube::sit_out(group, call.block(rank), call.values);
    if (cube.stands_in(rank)) group.receive(rank - 1, call.block(rank - 1));
    cube.double_up(group, call.values,
                   [&](int corner) { return call.blocks.start(cube.first_rank_at(corner)); });
    if (cube.stands_in(rank)) group.send(rank - 1, call.values);
  }

  static void run(Group& group, const Broadcast& call) { Tree::run(group, call); }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    const Cube cube(ranks);
    const Index handovers = cube.pairs > 0 ? 1 : 0;
    const Index rounds = cube.dimensions();
    if (collective == Collective::all_reduce) {
      return {2 * rounds + handovers, 2 * (bytes - bytes / cube.corners) + handovers * bytes};
    }
    if (collective == Collective::reduce_scatter) {
      return {rounds + handovers, handovers > 0 ? bytes : bytes - bytes / ranks};
    }
    if (collective == Collective::all_gather) {
      Index blocks = handovers * ranks;
      for (int size = 1; size < cube.corners; size *= 2) blocks += cube.first_rank_at(size);
      return {rounds + handovers, bytes / ranks * blocks};
    }
    return Tree::cost(collective, ranks, bytes);
  }

  static constexpr Traffic critical_path(Collective collective, int ranks, Index bytes) {
    return cost(collective, ranks, bytes) +
           detail::Hypercube(ranks).handing_over(collective, ranks, bytes);
  }

 private:
  using Cube = detail::Hypercube;
};

#ifdef DLPAR_COMPILED
extern template struct Policy<HalvingDoubling>;
#endif

}  // namespace dlpar
