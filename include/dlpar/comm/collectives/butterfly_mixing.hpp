// Workers follow their own gradients and average their weights in pairs, one round of a butterfly
// in each step. This changes the mathematics: replicas differ until they are fully averaged, which
// happens whenever the weights are evaluated, read or saved.
#pragma once

#include <string_view>

#include <dlpar/comm/collectives/automatic.hpp>
#include <dlpar/comm/collectives/sync_traits.hpp>

namespace dlpar {

struct ButterflyMixing : Policy<ButterflyMixing> {
  static constexpr std::string_view name = "butterfly-mixing";

  static constexpr detail::SyncTraits traits() { return detail::SyncTraits::of_mixing(); }

  /// Called by themselves, its collectives are exact.
  template <class Call>
  static void run(Group& group, const Call& call) {
    Automatic::run(group, call);
  }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    return Automatic::cost(collective, ranks, bytes);
  }
};

#ifdef DLPAR_COMPILED
extern template struct Policy<ButterflyMixing>;
#endif

}  // namespace dlpar
