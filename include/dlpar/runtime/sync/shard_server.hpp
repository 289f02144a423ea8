// The server's side of an asynchronous parameter server. A worker sends a note and then its
// gradient for each parameter; the server applies them at once, and answers with the weights as
// soon as the worker is no more than `staleness` steps ahead of the slowest.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <utility>
#include <vector>

#include <dlpar/comm/transport/membership.hpp>
#include <dlpar/runtime/sync/gradient_sync.hpp>

namespace dlpar::detail {

/// A push's factor on the learning rate, or `no_push` from a worker that wants the final weights.
using PushNote = std::array<double, 1>;
inline constexpr double no_push = -1;

/// To a worker that has finished, whenever the slowest takes a step. So its deadline counts from
/// the last sign of progress, however far ahead it is.
using FinalNote = std::array<std::uint8_t, 1>;
inline constexpr FinalNote not_yet{0};
inline constexpr FinalNote weights_follow{1};

/// Workers and servers are never in the same step, so all their messages belong to one call.
inline void in_server_call(Group& group, FunctionRef<void()> messages) {
  *group.membership().calls = 0;
  group.collective({.operation = "push and pull", .policy = "asynchronous-server"}, messages);
}

class ShardServer {
 public:
  /// The clock of a worker that has finished, so that nobody waits for it.
  static constexpr Index finished = std::numeric_limits<Index>::max();

  /// The first members of `group` are the workers.
  ShardServer(Group group, int workers, Index staleness, const AnyOptimizer& optimizer)
      : group_(std::move(group)),
        optimizer_(optimizer),
        clocks_(workers),
        waiting_(workers),
        staleness_(staleness) {}

  /// Starts from the replicas' weights. A server that shares its rank with a worker needs its own
  /// copy, since the worker computes with the replica meanwhile.
  void open(std::span<Replica> replicas, bool needs_copy, AnyBackend& backend) {
    replicas_ = replicas;
    for (std::size_t i = 0; i < replicas.size(); ++i) {
      const Buffer& served = replicas[i].served_weights;
      if (i == weights_.size())
        weights_.push_back(needs_copy ? backend.allocate(served.count, served.type)
                                      : Memory{served, nullptr});
      if (needs_copy) group_.copy(weights_[i].buffer, served);
    }
    std::fill(clocks_.begin(), clocks_.end(), 0);
  }

  void resume(Index updates) { updates_ = updates; }

  /// Returns when every worker has pushed `clock` times since `open`.
  void serve_until(Index clock, AnyBackend& backend) {
    in_server_call(group_, [&] {
      while (clocks_[slowest()] < clock) {
        const Address sender =
            group_.membership().endpoint.next_sender(group_.membership().members[slowest()]);
        const Index least = clocks_[slowest()];
        take_push(member_at(sender), backend);
        answer_those_in_reach(clocks_[slowest()] > least);
      }
    });
  }

 private:
  int slowest() const {
    return static_cast<int>(std::min_element(clocks_.begin(), clocks_.end()) - clocks_.begin());
  }

  int member_at(Address sender) {
    const std::vector<Address>& members = group_.membership().members;
    return static_cast<int>(std::find(members.begin(), members.end(), sender) - members.begin());
  }

  void take_push(int worker, AnyBackend& backend) {
    PushNote note{};
    group_.receive(worker, Buffer::of(note));
    waiting_[worker] = true;
    if (note[0] == no_push) {
      clocks_[worker] = finished;
      return;
    }
    ++updates_;
    for (std::size_t i = 0; i < replicas_.size(); ++i) {
      const Replica& replica = replicas_[i];
      const Buffer gradient = group_.workspace(weights_[i].buffer);
      group_.receive(worker, gradient);
      optimizer_.update(backend,
                        {weights_[i].buffer, gradient, replica.states, note[0] * replica.lr_factor,
                         updates_, replica.is_bias, replica.decays ? 1.0 : 0.0});
    }
    ++clocks_[worker];
  }

  void answer_those_in_reach(bool slowest_moved) {
    const Index least = clocks_[slowest()];
    for (int worker = 0; worker < std::ssize(clocks_); ++worker) {
      const bool in_reach =
          clocks_[worker] == finished ? least == finished : clocks_[worker] - least <= staleness_;
      if (clocks_[worker] == finished && slowest_moved)
        group_.send(worker, Buffer::to_send(in_reach ? weights_follow : not_yet));
      if (!waiting_[worker] || !in_reach) continue;
      for (const Memory& weights : weights_) group_.send(worker, weights.buffer);
      waiting_[worker] = false;
    }
    group_.flush();
  }

  Group group_;
  const AnyOptimizer& optimizer_;
  std::span<Replica> replicas_;
  std::vector<Memory> weights_;
  std::vector<Index> clocks_;  // each worker's pushes
  std::vector<bool> waiting_;
  Index staleness_;
  Index updates_ = 0;
};

}  // namespace dlpar::detail
