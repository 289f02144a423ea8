// The default policy. It picks an algorithm by the size of the buffer and of the group, never by
// timing, so runs still repeat bit for bit.
#pragma once

#include <string_view>

#include <dlpar/comm/collectives/butterfly.hpp>
#include <dlpar/comm/collectives/ring.hpp>
#include <dlpar/comm/collectives/shared_memory.hpp>

namespace dlpar {

struct Automatic : Policy<Automatic> {
  static constexpr std::string_view name = "auto";

  // A 10 Gbit/s link carries 25 kB in the 20 microseconds that a message takes to start.

  /// Up to here, rounds cost more than bytes.
  static constexpr Index longest_for_butterfly = 16 << 10;
  /// From this many bytes for each rank, the ring's extra rounds no longer matter.
  static constexpr Index least_block_for_ring = 32 << 10;

  template <class Call>
  static void run(Group& group, const Call& call) {
    const Index bytes = call.values.bytes();
    if (bytes <= longest_for_butterfly) return Butterfly::delegate(group, call);
    if (bytes / group.size() < least_block_for_ring) return HalvingDoubling::delegate(group, call);
    if constexpr (std::same_as<Call, AllReduce>) {
      if (group.processes() == 1 && !call.values.on_device)
        return detail::all_reduce_in_shared_memory(group, call);
    }
    Ring::delegate(group, call);
  }

  /// The ring would pass the whole buffer on p - 1 times in a row.
  static void run(Group& group, const Broadcast& call) { Tree::run(group, call); }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    if (collective == Collective::broadcast) return Tree::cost(collective, ranks, bytes);
    if (bytes <= longest_for_butterfly) return Butterfly::cost(collective, ranks, bytes);
    if (bytes / ranks < least_block_for_ring)
      return HalvingDoubling::cost(collective, ranks, bytes);
    return Ring::cost(collective, ranks, bytes);
  }

  static constexpr Traffic critical_path(Collective collective, int ranks, Index bytes) {
    const bool in_ring = bytes / ranks >= least_block_for_ring;
    return cost(collective, ranks, bytes) +
           (in_ring ? Traffic{} : detail::Hypercube(ranks).handing_over(collective, ranks, bytes));
  }
};

#ifdef DLPAR_COMPILED
extern template struct Policy<Automatic>;
#endif

}  // namespace dlpar
