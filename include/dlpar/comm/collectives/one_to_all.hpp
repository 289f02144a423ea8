// Rank 0 is a hub that reduces for everyone, as in Paleo's "OneToAll". In an all-reduce of n bytes
// it receives, and then sends, n (p - 1): the baseline that the other policies improve on.
#pragma once

#include <string_view>

#include <dlpar/comm/collectives/policy.hpp>

namespace dlpar {

struct OneToAll : Policy<OneToAll> {
  static constexpr std::string_view name = "one-to-all";

  static void run(Group& group, const AllReduce& call) {
    if (group.rank() != hub) return ask_hub(group, call.values, call.values);
    for (int peer = 1; peer < group.size(); ++peer) group.receive(peer, call.values, call.reduce);
    for (int peer = 1; peer < group.size(); ++peer) group.send(peer, call.values);
  }

  static void run(Group& group, const ReduceScatter& call) {
    if (group.rank() != hub) return ask_hub(group, call.values, call.block(group.rank()));
    for (int peer = 1; peer < group.size(); ++peer) group.receive(peer, call.values, call.reduce);
    for (int peer = 1; peer < group.size(); ++peer) group.send(peer, call.block(peer));
  }

  static void run(Group& group, const AllGather& call) {
    if (group.rank() != hub) return ask_hub(group, call.block(group.rank()), call.values);
    for (int peer = 1; peer < group.size(); ++peer) group.receive(peer, call.block(peer));
    for (int peer = 1; peer < group.size(); ++peer) group.send(peer, call.values);
  }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    const Index spokes = ranks - 1;
    if (collective == Collective::reduce_scatter && spokes > 0) return {spokes, bytes};
    return {spokes, spokes * bytes};
  }

  static constexpr Traffic critical_path(Collective collective, int ranks, Index bytes) {
    return detail::through_root(collective, ranks, cost(Collective::broadcast, ranks, bytes),
                                bytes);
  }

 private:
  static constexpr int hub = 0;

  static void ask_hub(Group& group, const Buffer& share, const Buffer& result) {
    group.send(hub, share);
    group.flush();
    group.receive(hub, result);
  }
};

#ifdef DLPAR_COMPILED
extern template struct Policy<OneToAll>;
#endif

}  // namespace dlpar
