// Whom a worker talks to, and on which of its threads.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <dlpar/comm/courier.hpp>
#include <dlpar/comm/exchange/sharded.hpp>
#include <dlpar/train/any_plan.hpp>
#include <dlpar/train/options.hpp>
#include <dlpar/train/round.hpp>

namespace dlpar::detail {

/// The same ranks, as a group for each of a worker's two threads.
struct Channel {
  /// Every `stride`th of `ranks`. All of `world` must make one at the same place.
  Channel(Group& world, Range ranks, int stride = 1)
      : main(world.membership().part(ranks, Lane::main, world.membership().next_id(), stride)),
        background(world.membership().part(ranks, Lane::background, world.membership().next_id(),
                                           stride)) {}

  Group& on(Lane lane) { return lane == Lane::main ? main : background; }

  Group main;
  Group background;
};

/// Ranks that hold the same weights, and so terms of the same gradients.
struct Replication {
  Channel channel;
  std::vector<Replica> replicas = {};            ///< The last layer first.
  std::unique_ptr<Exchange> exchange = nullptr;  ///< Its thread, if any, uses the replicas.
};

class Peers {
 public:
  /// `background` is for a thread of an exchange.
  Peers(Group& all, const AnyPlan& plan, const Arrangement& arrangement, Overlap overlap,
        Arithmetic& background)
      : world(all),
        communicator(plan.communicator()),
        everyone(replicate_everywhere(plan, arrangement.sharding, background)),
        grid(make_grid(arrangement)),
        team(world, grid.works() ? Range{0, grid.workers} : alone()),
        partners(world, grid.works() ? grid.partners() : alone()),
        counterparts{
            {world, grid.works() ? Range{grid.member(), grid.workers} : alone(), grid.group_size}} {
    counterparts.exchange = exact_exchange({counterparts.channel.main, communicator, background},
                                           traits().shards_state);
    const bool overlaps =
        overlap == Overlap::on ||
        (overlap == Overlap::automatic && world.processes() > 1 && Courier::is_possible(world));
    if (overlaps && world.size() > 1 && traits().in_lockstep) courier.emplace(world, "overlap");
  }

  const ExchangeTraits& traits() const { return everyone.exchange->traits(); }

  /// Null if this rank alone has its part of such a layer.
  Replication* replication_of(Placement placement) {
    Replication& replication = placement == Placement::by_samples ? everyone : counterparts;
    return replication.channel.main.size() > 1 ? &replication : nullptr;
  }

  Group& world;
  AnyCommunicator communicator;
  Replication everyone;
  Grid grid;
  Channel team;  ///< The ranks that work. One that only serves is alone in this and the next two.
  Channel partners;
  Replication counterparts;  ///< The same member of every group.
  std::optional<Courier> courier;

 private:
  Range alone() const { return {world.rank(), world.rank() + 1}; }

  static std::unique_ptr<Exchange> exact_exchange(const ExchangeSetup& setup, bool sharded) {
    if (sharded) return std::make_unique<ShardedExchange>(setup);
    return std::make_unique<AllReduceExchange>(setup);
  }

  Replication replicate_everywhere(const AnyPlan& plan, Sharding sharding, Arithmetic& background) {
    Replication all{{world, {0, world.size()}}};
    const ExchangeSetup setup{world, communicator, background};
    all.exchange = plan.make_exchange(setup);
    if (!all.exchange) all.exchange = exact_exchange(setup, sharding != Sharding::none);
    const ExchangeTraits& made = all.exchange->traits();
    if (made.approximate && sharding != Sharding::none) {
      throw Error(text(communicator.name(), " cannot be combined with sharding"));
    }
    if (made.servers > 0 && sharding == Sharding::gradients) {
      throw Error("gradients cannot be sharded among the workers when other ranks are the servers");
    }
    return all;
  }

  Grid make_grid(const Arrangement& arrangement) const {
    const int workers = world.size() - traits().servers;
    const int size = arrangement.group_size == 0 ? workers : arrangement.group_size;
    if (size < 0 || workers % size != 0) {
      throw Error(text("groups of ", size, " do not divide ", workers, " workers"));
    }
    return {workers, size, world.rank()};
  }
};

}  // namespace dlpar::detail
