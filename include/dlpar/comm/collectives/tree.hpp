// A binomial tree: values flow up to the root, and results back down. An all-reduce of n bytes on
// any p ranks takes 2 ceil(log2(p)) rounds of n bytes, and 2 (p - 1) messages in all.
#pragma once

#include <algorithm>
#include <bit>
#include <string_view>

#include <dlpar/comm/collectives/policy.hpp>

namespace dlpar {

struct Tree : Policy<Tree> {
  static constexpr std::string_view name = "tree";

  static void run(Group& group, const AllReduce& call) {
    const auto whole = [&](Range /*subtree*/) { return call.values; };
    up(group, whole, &call.reduce);
    down(group, 0, whole);
  }

  static void run(Group& group, const ReduceScatter& call) {
    up(group, [&](Range /*subtree*/) { return call.values; }, &call.reduce);
    down(group, 0, [&](Range subtree) { return blocks_of(subtree, call.values, call.blocks); });
  }

  static void run(Group& group, const AllGather& call) {
    up(group, [&](Range subtree) { return blocks_of(subtree, call.values, call.blocks); }, nullptr);
    down(group, 0, [&](Range /*subtree*/) { return call.values; });
  }

  static void run(Group& group, const Broadcast& call) {
    down(group, call.root, [&](Range /*subtree*/) { return call.values; });
  }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    const auto depth = static_cast<Index>(std::bit_width(static_cast<unsigned>(ranks - 1)));
    if (collective != Collective::reduce_scatter || ranks == 1) return {depth, depth * bytes};
    // The head of the largest subtree sends everything up, and its descendants' blocks down.
    const int last_child = 1 << (depth - 1);
    const int largest = std::max(last_child / 2, ranks - last_child);
    return {depth, bytes + bytes / ranks * (largest - 1)};
  }

  static constexpr Traffic critical_path(Collective collective, int ranks, Index bytes) {
    return detail::through_root(collective, ranks, cost(Collective::broadcast, ranks, bytes),
                                bytes);
  }

 private:
  /// What crosses the edge above a subtree. Its ranks are counted from the root.
  using Load = FunctionRef<Buffer(Range)>;

  /// The rank at `place` has its parent this far before it, and its children less far after it.
  static int reach(int place, int ranks) {
    return place == 0 ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(ranks)))
                      : place & -place;
  }

  static Buffer blocks_of(Range subtree, const Buffer& values, const Blocks& blocks) {
    return values[{blocks.start(subtree.begin), blocks.start(subtree.end)}];
  }

  static void up(Group& group, Load load, const Reduction* reduce) {
    const int rank = group.rank();
    const int own_reach = reach(rank, group.size());
    for (int distance = 1; distance < own_reach && rank + distance < group.size(); distance *= 2) {
      const Buffer part = load(detail::piece(rank + distance, distance, group.size()));
      reduce != nullptr ? group.receive(rank + distance, part, *reduce)
                        : group.receive(rank + distance, part);
    }
    if (rank > 0) group.send(rank - own_reach, load(detail::piece(rank, own_reach, group.size())));
    group.flush();
  }

  static void down(Group& group, int root, Load load) {
    const int place = group.neighbour(-root);
    const int own_reach = reach(place, group.size());
    if (place > 0) {
      group.receive(group.neighbour(-own_reach),
                    load(detail::piece(place, own_reach, group.size())));
    }
    for (int distance = own_reach / 2; distance > 0; distance /= 2) {
      if (place + distance >= group.size()) continue;
      group.send(group.neighbour(distance),
                 load(detail::piece(place + distance, distance, group.size())));
    }
  }
};

#ifdef DLPAR_COMPILED
extern template struct Policy<Tree>;
#endif

}  // namespace dlpar
