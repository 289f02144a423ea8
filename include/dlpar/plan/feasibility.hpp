// What a plan and its policy cannot do together. The trainer and the performance model refuse the
// same things.
#pragma once

#include <span>
#include <string_view>

#include <dlpar/runtime/sync/gradient_sync.hpp>
#include <dlpar/train/route.hpp>

namespace dlpar::detail {

inline Grid grid_of(const Arrangement& arrangement, int workers, int rank) {
  const int size = arrangement.group_size == 0 ? workers : arrangement.group_size;
  if (size < 0 || workers % size != 0)
    throw Error(text("groups of ", size, " do not divide ", workers, " workers"));
  return {workers, size, rank};
}

inline void check_sharding(Sharding sharding, const ExchangeTraits& traits,
                           std::string_view policy) {
  if (traits.approximate && sharding != Sharding::none)
    throw Error(text(policy, " cannot be combined with sharding"));
  if (traits.servers > 0 && sharding == Sharding::gradients)
    throw Error("gradients cannot be sharded among the workers when other ranks are the servers");
}

inline void check_layers(std::span<const LayerInfo> layers, const Arrangement& arrangement,
                         const Grid& grid, const ExchangeTraits& traits, std::string_view policy) {
  if (arrangement.splits() && traits.approximate) {
    throw Error(text(layers[arrangement.first_split()].title(), " is split, but under ", policy,
                     " each worker needs the whole network; use DataParallel"));
  }
  const Index first_in_turns = last_clean_cut(layers, arrangement.first_split());
  for (Index i = 0; i < std::ssize(layers); ++i) {
    if (!layers[i].has(Change::by_forward_pass)) continue;
    if (!traits.in_lockstep) {
      throw Error(text(layers[i].title(), " takes statistics over all workers, but under ", policy,
                       " they do not wait for each other; freeze it"));
    }
    if (takes_turns(arrangement, grid) && i >= first_in_turns) {
      throw Error(text(layers[i].title(),
                       " takes statistics over the batch, but it would get that in "
                       "turns; use Scheme::all_at_once or a later cut, or freeze it"));
    }
  }
}

}  // namespace dlpar::detail
