#pragma once

#include <list>
#include <utility>

#include <dlpar/train/parameter_shard.hpp>
#include <dlpar/train/peers.hpp>
#include <dlpar/train/update_rule.hpp>

namespace dlpar::detail {

/// What the stages of one worker share.
template <Backend B>
struct Worker {
  Worker(Group& world, const AnyPlan& plan, Arrangement chosen, UpdateRule<B> update_rule,
         std::span<const LayerInfo> layers, const TrainerOptions<B>& settings)
      : arrangement(std::move(chosen)),
        first_in_turns(last_clean_cut(layers, arrangement.first_split())),
        options(settings),
        rule(std::move(update_rule)),
        main(options.backend, world.local_rank(), rule),
        background(main.backend.options_for_second_thread(), world.local_rank(), rule),
        peers(world, plan, arrangement, options.communication.overlap, main, background) {}

  B& backend() { return main.backend; }
  BackendArithmetic<B>& on(Lane lane) { return lane == Lane::main ? main : background; }

  /// Collective: makes the replicas equal, after steps that leave them different.
  void settle() {
    Replication& all = peers.everyone;
    peers.world.abort_on_failure(
        [&] { all.exchange->settle({all.channel.main, main}, all.replicas); });
  }

  Arrangement arrangement;
  Index first_in_turns;  ///< The layer before which turns begin, if there are any.
  TrainerOptions<B> options;
  UpdateRule<B> rule;
  BackendArithmetic<B> main;
  BackendArithmetic<B> background;
  std::list<ParameterShard<B>> shards;
  Peers peers;  ///< Its threads use all of the above.
  Round round;  ///< The one under way.
  Index turn = 0;
};

}  // namespace dlpar::detail
