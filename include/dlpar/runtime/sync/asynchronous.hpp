// A parameter server that applies each gradient when it arrives. A server beside a worker runs on
// that worker's background thread from the first step until the replicas settle; a server on a rank
// of its own runs in that rank's steps.
#pragma once

#include <optional>
#include <vector>

#include <dlpar/comm/communication_thread.hpp>
#include <dlpar/runtime/sync/servers.hpp>
#include <dlpar/runtime/sync/shard_server.hpp>

namespace dlpar::detail {

class AsynchronousSync final : public GradientSync {
 public:
  AsynchronousSync(const SyncSetup& setup, int dedicated, Index staleness)
      : servers_(setup.group, dedicated), background_(setup.background) {
    Membership& all = setup.group.membership();
    const Lane lane = dedicated > 0 ? Lane::main : Lane::background;
    std::vector<Address> members(all.members.begin(), all.members.begin() + servers_.workers);
    for (int i = 0; i < servers_.count; ++i) {
      members.push_back(all.members[servers_.first_rank + i].on(lane));
    }
    const std::uint64_t id = all.next_id();
    if (servers_.works) client_.emplace(Membership(all.endpoint, members, id));
    if (servers_.serves()) {
      Endpoint serving = all.endpoint;
      if (lane == Lane::background) {
        serving = {all.endpoint.job(), all.endpoint.address().on(lane)};
        serving.attach(background_.stream());
      }
      server_.emplace(Group({serving, members, id}), servers_.workers, staleness, setup.optimizer);
    }
    if (dedicated == 0) thread_.emplace(setup.group, "an asynchronous server beside a worker");
  }

  void end_step(const SyncStep& step, std::span<Replica> replicas) override {
    if (clock_++ == 0) open(step, replicas);
    if (!client_) return server_->serve_until(clock_, step.backend);
    // All workers' pushes together then move the weights as far as one synchronous step.
    push_and_pull({step.lr_factor / servers_.workers}, replicas);
  }

  void settle(const SyncStep& step, std::span<Replica> replicas) override {
    if (std::exchange(clock_, 0) == 0) return;
    if (!client_) return server_->serve_until(ShardServer::finished, step.backend);
    push_and_pull({no_push}, replicas);
    if (!thread_) return;
    thread_->wait(serving_);
    background_.drain();
  }

  void resume(Index steps) override {
    if (server_) server_->resume(steps * servers_.workers);
  }

 private:
  void open(const SyncStep& step, std::span<Replica> replicas) {
    if (!server_) return;
    if (!thread_) return server_->open(replicas, false, step.backend);
    step.backend.drain();
    server_->open(replicas, true, background_);
    background_.drain();
    serving_ = thread_->post([this] { server_->serve_until(ShardServer::finished, background_); });
  }

  void push_and_pull(PushNote note, std::span<Replica> replicas) {
    Membership& self = client_->membership();
    in_server_call(*client_, [&] {
      unanswered_.clear();
      for (int server = 0; server < servers_.count; ++server) {
        unanswered_.push_back(server);
        client_->send(servers_.workers + server, Buffer::of(note));
        for (const Replica& replica : note[0] == no_push ? replicas.first(0) : replicas) {
          client_->send(servers_.workers + server,
                        replica.gradient[servers_.shard(replica.size, server)]);
        }
      }
      // In the order of arrival: a server that has answered cannot go on until we have read it.
      const auto address = [&](int server) { return self.members[servers_.workers + server]; };
      while (!unanswered_.empty()) {
        const Address sender = self.endpoint.next_sender(address(unanswered_.front()));
        const auto server =
            std::find_if(unanswered_.begin(), unanswered_.end(),
                         [&](int candidate) { return address(candidate) == sender; });
        FinalNote answer = weights_follow;
        if (note[0] == no_push) client_->receive(servers_.workers + *server, Buffer::of(answer));
        if (answer == not_yet) continue;
        for (const Replica& replica : replicas) {
          client_->receive(servers_.workers + *server,
                           replica.weights[servers_.shard(replica.size, *server)]);
        }
        unanswered_.erase(server);
      }
    });
  }

  Servers servers_;
  AnyBackend& background_;
  std::optional<Group> client_;
  std::optional<ShardServer> server_;
  std::vector<int> unanswered_;
  Index clock_ = 0;  // steps since the replicas settled
  Index serving_ = 0;
  std::optional<CommunicationThread> thread_;  // last, so that its thread ends first
};

}  // namespace dlpar::detail
