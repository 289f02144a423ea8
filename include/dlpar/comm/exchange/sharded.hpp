// Exact exchanges in which each element of a parameter has one owner. It alone keeps the
// optimizer's state for the element, updates it, and hands out the new weight.
#pragma once

#include <dlpar/comm/exchange/exchange.hpp>
#include <dlpar/comm/exchange/servers.hpp>

namespace dlpar::detail {

/// Every worker owns a shard. The push is a reduce-scatter, and the pull an all-gather.
class ShardedExchange final : public Exchange {
 public:
  explicit ShardedExchange(const ExchangeSetup& setup)
      : Exchange({.shards_state = true}),
        communicator_(setup.communicator),
        servers_(setup.group, 0) {}

  Range served(Index size) const override { return servers_.own_shard(size); }

  void send(const Step& step, const Bucket& bucket) override {
    for (const Replica& replica : bucket.replicas) {
      const Partition shards{replica.size, servers_.count};
      communicator_.execute(step.group,
                            ReduceScatter{replica.gradient, shards, step.arithmetic.sum()});
      step.arithmetic.update(replica, replica.served_weights, replica.gradient[replica.served],
                             step.lr_factor);
      communicator_.execute(step.group, AllGather{replica.weights, shards});
    }
  }

 private:
  AnyCommunicator communicator_;
  Servers servers_;
};

/// The owners are ranks of their own.
class DedicatedServerExchange final : public Exchange {
 public:
  DedicatedServerExchange(const ExchangeSetup& setup, int servers)
      : Exchange({.servers = servers, .shards_state = true}), servers_(setup.group, servers) {}

  Range served(Index size) const override { return servers_.own_shard(size); }

  void send(const Step& step, const Bucket& bucket) override {
    step.group.collective({.operation = "push and pull", .policy = "parameter-server"}, [&] {
      servers_.works ? push_and_pull(step.group, bucket) : serve(step, bucket);
    });
  }

 private:
  void push_and_pull(Group& group, const Bucket& bucket) const {
    for (const Replica& replica : bucket.replicas) {
      for (int server = 0; server < servers_.count; ++server) {
        group.send(servers_.first_rank + server,
                   replica.gradient[servers_.shard(replica.size, server)]);
      }
    }
    for (const Replica& replica : bucket.replicas) {
      for (int server = 0; server < servers_.count; ++server) {
        group.receive(servers_.first_rank + server,
                      replica.weights[servers_.shard(replica.size, server)]);
      }
    }
  }

  void serve(const Step& step, const Bucket& bucket) const {
    for (const Replica& replica : bucket.replicas) {
      const Buffer& weights = replica.served_weights;
      const Buffer gradient = step.group.scratch(weights.count, weights.type);
      step.group.receive(0, gradient);
      for (int worker = 1; worker < servers_.workers; ++worker) {
        step.group.receive(worker, gradient, step.arithmetic.sum());
      }
      step.arithmetic.update(replica, weights, gradient, step.lr_factor);
      for (int worker = 0; worker < servers_.workers; ++worker) step.group.send(worker, weights);
    }
  }

  Servers servers_;
};

}  // namespace dlpar::detail
