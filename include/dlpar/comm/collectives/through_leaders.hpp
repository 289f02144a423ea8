// The collectives of a group with two levels. The threads of a process combine their part in shared
// memory, and only the first of each, its leader, runs the policy.
#pragma once

#include <optional>
#include <vector>

#include <dlpar/comm/collectives/direct_exchange.hpp>
#include <dlpar/comm/collectives/two_levels.hpp>
#include <dlpar/comm/transport/membership.hpp>

namespace dlpar::detail {

class ThroughLeaders final : public TwoLevels {
 public:
  // Both levels keep the whole group's id, and so run inside its call.
  explicit ThroughLeaders(const Membership& whole) {
    std::vector<Address> leaders;
    for (std::size_t rank = 0; rank < whole.members.size(); ++rank) {
      if (!whole.starts_process(rank)) continue;
      first_ranks_.push_back(static_cast<int>(rank));
      leaders.push_back(whole.members[rank]);
    }
    first_ranks_.push_back(static_cast<int>(whole.members.size()));
    const int process = process_of(whole.rank);
    leader_ = first_ranks_[process];
    local_.emplace(whole.part({leader_, first_ranks_[process + 1]}, whole.endpoint.address().lane(),
                              whole.id));
    if (whole.rank == leader_) leaders_.emplace(Membership(whole.endpoint, leaders, whole.id));
    starts_.resize(first_ranks_.size());
  }

  void run(const AllReduce& call, AmongLeaders<AllReduce> policy) override {
    reduce_to_leader(call.values, call.reduce);
    lead(policy, call);
    DirectExchange::run(*local_, Broadcast{call.values, 0});
  }

  void run(const ReduceScatter& call, AmongLeaders<ReduceScatter> policy) override {
    reduce_to_leader(call.values, call.reduce);
    lead(policy, {call.values, merged(call.blocks), call.reduce});
    if (!leaders_) return local_->receive(0, call.block(leader_ + local_->rank()));
    for (int i = 1; i < local_->size(); ++i) local_->send(i, call.block(leader_ + i));
  }

  void run(const AllGather& call, AmongLeaders<AllGather> policy) override {
    gather_to_leader(call.values, call.blocks, leader_);
    lead(policy, {call.values, merged(call.blocks)});
    DirectExchange::run(*local_, Broadcast{call.values, 0});
  }

  void run(const Broadcast& call, AmongLeaders<Broadcast> policy) override {
    const int local_root = call.root - leader_;
    if (local_root > 0 && local_root < local_->size()) {
      if (local_->rank() == local_root) local_->send(0, call.values);
      if (leaders_) local_->receive(local_root, call.values);
    }
    lead(policy, {call.values, process_of(call.root)});
    DirectExchange::run(*local_, Broadcast{call.values, 0});
  }

 private:
  int process_of(int rank) const {
    int process = 0;
    while (first_ranks_[process + 1] <= rank) ++process;
    return process;
  }

  /// One block for each process.
  Blocks merged(const Blocks& blocks) {
    for (std::size_t i = 0; i < starts_.size(); ++i) starts_[i] = blocks.start(first_ranks_[i]);
    return Blocks(starts_);
  }

  /// Every thread does a share of the arithmetic.
  void reduce_to_leader(const Buffer& values, const Reduction& reduce) {
    const Partition shares{values.count, local_->size()};
    DirectExchange::run(*local_, ReduceScatter{values, shares, reduce});
    local_->flush();
    gather_to_leader(values, shares, 0);
  }

  void gather_to_leader(const Buffer& values, const Blocks& blocks, int first_block) {
    if (!leaders_) return local_->send(0, values[blocks[first_block + local_->rank()]]);
    for (int i = 1; i < local_->size(); ++i) local_->receive(i, values[blocks[first_block + i]]);
  }

  template <class Call>
  void lead(AmongLeaders<Call> policy, const Call& call) {
    if (leaders_) policy(*leaders_, call);
    local_->flush();
  }

  std::vector<int> first_ranks_;  // of each process, and then the size of the group
  std::vector<Index> starts_;
  std::optional<Group> local_;
  std::optional<Group> leaders_;  // only on a leader
  int leader_ = 0;
};

}  // namespace dlpar::detail
