#pragma once

#include <list>
#include <memory>
#include <utility>

#include <dlpar/train/parameter_shard.hpp>
#include <dlpar/train/plans.hpp>
#include <dlpar/train/update_rule.hpp>

namespace dlpar::detail {

/// What the stages of one worker share.
template <Backend B>
struct Worker {
  Worker(Group& all, const AnyPlan& plan, UpdateRule<B> update_rule,
         const typename B::Options& options)
      : backend(options),
        world(all),
        communicator(plan.communicator()),
        rule(std::move(update_rule)),
        exchange(plan.make_exchange({world, communicator, background_arithmetic})),
        workers(world.size() - exchange->traits().servers),
        team(team_of(world, workers)) {}

  bool only_serves() const { return world.rank() >= workers; }

  /// Collective: makes the replicas equal, after steps that leave them different.
  void settle() {
    world.abort_on_failure([&] { exchange->settle({world, arithmetic}, replicas); });
  }

  B backend;
  B background_backend{typename B::Options{}};
  Group& world;
  AnyCommunicator communicator;
  UpdateRule<B> rule;
  BackendArithmetic<B> arithmetic{backend, rule};
  BackendArithmetic<B> background_arithmetic{background_backend, rule};
  std::list<ParameterShard<B>> shards;
  std::vector<Replica> replicas;  ///< Of the shards that others hold too; the last layer first.
  std::unique_ptr<Exchange> exchange;  ///< Its thread, if any, uses all of the above.
  int workers;                         ///< The first ranks. The rest only serve.
  Group team;                          ///< Of the workers; or of the servers, on one of those.

 private:
  static Group team_of(Group& world, int workers) {
    Membership& all = world.membership();
    const Range ranks = world.rank() < workers ? Range{0, workers} : Range{workers, world.size()};
    return Group(all.part(ranks, Lane::main, all.next_id()));
  }
};

}  // namespace dlpar::detail
