// Exact ways to synchronise in which each element of a parameter has one owner. It alone keeps the
// optimizer's state for the element, updates it, and hands out the new weight.
#pragma once

#include <dlpar/runtime/sync/gradient_sync.hpp>
#include <dlpar/runtime/sync/servers.hpp>

namespace dlpar::detail {

/// Every worker owns a shard. The push is a reduce-scatter, and the pull an all-gather.
class ShardedSync final : public GradientSync {
 public:
  explicit ShardedSync(const SyncSetup& setup)
      : communicator_(setup.communicator), servers_(setup.group, 0) {}

  void push(const SyncStep& step, const ReplicaBucket& bucket) override {
    for (const Replica& replica : bucket.replicas) {
      communicator_.execute(
          step.group,
          ReduceScatter{replica.gradient, {replica.size, servers_.count}, step.backend.sum()});
    }
  }

  void pull(const SyncStep& step, const ReplicaBucket& bucket) override {
    for (const Replica& replica : bucket.replicas) {
      if (replica.is_gathered) continue;
      communicator_.execute(step.group, AllGather{replica.weights, {replica.size, servers_.count}});
    }
  }

 private:
  AnyCommunicator communicator_;
  Servers servers_;
};

/// The owners are ranks of their own.
class ServerSync final : public GradientSync {
 public:
  ServerSync(const SyncSetup& setup, int servers) : servers_(setup.group, servers) {}

  void push(const SyncStep& step, const ReplicaBucket& bucket) override {
    Group& group = step.group;
    for_each_replica("push", group, bucket, [&](const Replica& replica) {
      if (servers_.works) {
        return for_each_shard(replica.gradient,
                              [&](int server, const Buffer& shard) { group.send(server, shard); });
      }
      group.receive(0, replica.served_gradient);
      for (int worker = 1; worker < servers_.workers; ++worker) {
        group.receive(worker, replica.served_gradient, step.backend.sum());
      }
    });
  }

  void pull(const SyncStep& step, const ReplicaBucket& bucket) override {
    Group& group = step.group;
    for_each_replica("pull", group, bucket, [&](const Replica& replica) {
      if (servers_.works) {
        return for_each_shard(replica.weights, [&](int server, const Buffer& shard) {
          group.receive(server, shard);
        });
      }
      for (int worker = 0; worker < servers_.workers; ++worker)
        group.send(worker, replica.served_weights);
    });
  }

 private:
  static void for_each_replica(const char* operation, Group& group, const ReplicaBucket& bucket,
                               FunctionRef<void(const Replica&)> messages) {
    group.collective({.operation = operation, .policy = "parameter-server"}, [&] {
      for (const Replica& replica : bucket.replicas) messages(replica);
    });
  }

  void for_each_shard(const Buffer& values,
                      FunctionRef<void(int rank, const Buffer&)> visit) const {
    for (int server = 0; server < servers_.count; ++server) {
      visit(servers_.first_rank + server, values[servers_.shard(values.count, server)]);
    }
  }

  Servers servers_;
};

}  // namespace dlpar::detail
