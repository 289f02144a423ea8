// Whom a worker talks to, and on which of its threads.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <dlpar/comm/communication_thread.hpp>
#include <dlpar/plan/any_plan.hpp>
#include <dlpar/plan/feasibility.hpp>
#include <dlpar/runtime/sync/sharded.hpp>
#include <dlpar/runtime/trace.hpp>
#include <dlpar/train/options.hpp>

namespace dlpar::detail {

/// Of a worker's two threads. Both are null on the host.
struct Streams {
  DeviceStream* main;
  DeviceStream* background;
};

/// The same ranks, as a group for each of a worker's two threads.
struct Channel {
  /// Every `stride`th of `ranks`. All of `world` must make one at the same place.
  Channel(Group& world, Streams streams, Range ranks, int stride = 1)
      : main(part_of(world, ranks, Lane::main, stride)),
        background(part_of(world, ranks, Lane::background, stride)) {
    main.use(streams.main);
    background.use(streams.background);
  }

  Group& on(Lane lane) { return lane == Lane::main ? main : background; }

  Group main;
  Group background;

 private:
  static Membership part_of(Group& world, Range ranks, Lane lane, int stride) {
    Membership& all = world.membership();
    const std::uint64_t id = all.next_id();
    const bool is_world = lane == Lane::main && stride == 1 && ranks.size() == world.size();
    return is_world ? all.alias() : all.part(ranks, lane, id, stride);
  }
};

/// Ranks that hold the same weights, and so terms of the same gradients.
struct Replication {
  Channel channel;
  std::vector<Replica> replicas = {};            ///< The last layer first.
  std::unique_ptr<Exchange> exchange = nullptr;  ///< Its thread, if any, uses the replicas.
};

class Peers {
 public:
  Peers(Group& all, const AnyPlan& plan, const Arrangement& arrangement, Overlap overlap,
        Arithmetic& main, Arithmetic& background)
      : world(all),
        streams{main.stream(), background.stream()},
        trace(streams.main, streams.background),
        communicator(plan.communicator()),
        everyone(replicate_everywhere(plan, arrangement.sharding, background)),
        grid(grid_of(arrangement, world.size() - traits().servers, world.rank())),
        team(world, streams, grid.works() ? Range{0, grid.workers} : alone()),
        partners(world, streams, grid.works() ? grid.partners() : alone()),
        counterparts{{world, streams, grid.works() ? Range{grid.member(), grid.workers} : alone(),
                      grid.group_size}} {
    counterparts.exchange = exact_exchange({counterparts.channel.main, communicator, background},
                                           traits().shards_state);
    if (overlaps(overlap, arrangement)) courier.emplace(world, "overlap");
  }

  const ExchangeTraits& traits() const { return everyone.exchange->traits(); }

  /// Null if this rank alone has its part of such a layer.
  Replication* replication_of(Placement placement) {
    Replication& replication = placement == Placement::by_samples ? everyone : counterparts;
    return replication.channel.main.size() > 1 ? &replication : nullptr;
  }

  Group& world;
  Streams streams;
  Trace trace;
  AnyCommunicator communicator;
  Replication everyone;
  Grid grid;
  Channel team;  ///< The ranks that work. One that only serves is alone in this and the next two.
  Channel partners;
  Replication counterparts;  ///< The same member of every group.
  std::optional<CommunicationThread> courier;

 private:
  Range alone() const { return {world.rank(), world.rank() + 1}; }

  bool overlaps(Overlap wish, const Arrangement& arrangement) const {
    if (wish == Overlap::off || world.size() == 1 || !traits().in_lockstep) return false;
    const bool on_device = streams.main != nullptr;
    if (on_device && communicator.is_device_library() && arrangement.splits()) {
      if (wish == Overlap::automatic) return false;
      throw Error(text(
          communicator.name(),
          " cannot overlap when layers are split: two of its collectives at once may deadlock"));
    }
    return wish == Overlap::on ||
           ((on_device || world.processes() > 1) && CommunicationThread::is_possible(world));
  }

  static std::unique_ptr<Exchange> exact_exchange(const ExchangeSetup& setup, bool sharded) {
    if (sharded) return std::make_unique<ShardedExchange>(setup);
    return std::make_unique<AllReduceExchange>(setup);
  }

  Replication replicate_everywhere(const AnyPlan& plan, Sharding sharding, Arithmetic& background) {
    Replication all{{world, streams, {0, world.size()}}};
    const ExchangeSetup setup{all.channel.main, communicator, background};
    all.exchange = plan.make_exchange(setup);
    if (!all.exchange) all.exchange = exact_exchange(setup, sharding != Sharding::none);
    check_sharding(sharding, all.exchange->traits(), communicator.name());
    return all;
  }
};

}  // namespace dlpar::detail
