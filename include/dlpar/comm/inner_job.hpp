// A job of its own for some workers of another. When it fails, the outer job goes on.
#pragma once

#include <memory>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/comm/transport/membership.hpp>

namespace dlpar::detail {

/// Collective: the ranks of `group` that are in this process.
inline Group split_by_process(Group& group) {
  const Endpoint& own = group.membership().endpoint;
  return group.split(own.job().process_of(own.address()));
}

/// All members make and destroy their inner jobs in the same order.
class InnerJob {
 public:
  /// Collective. `neighbours` is from `split_by_process`, and must be as large in each process.
  InnerJob(Group& members, Group& neighbours)
      : shared_(share(members, neighbours)),
        group_(Membership::of_world(shared_->job, shared_->job.first_rank() + neighbours.rank())) {}

  InnerJob(const InnerJob&) = delete;
  InnerJob& operator=(const InnerJob&) = delete;
  ~InnerJob() { group_.membership().endpoint.leave(); }

  Group& group() { return group_; }

  /// Collective: runs `work`, and returns the job's first failure if it fails on any member.
  std::exception_ptr attempt(FunctionRef<void()> work) {
    try {
      work();
      group_.barrier();
      return nullptr;
    } catch (...) {
      group_.membership().endpoint.abort(std::current_exception());
      // A worker that has missed the deadline is no fault of the work.
      if (shared_->job.stalled()) throw;
      return shared_->job.failure();
    }
  }

 private:
  struct Shared {
    Job job;

    Shared(int workers, Clock::duration deadline, std::unique_ptr<Wire> wire, int first_on_machine)
        : job(workers, deadline, std::move(wire), first_on_machine) {}
    Shared(const Shared&) = delete;
    Shared& operator=(const Shared&) = delete;
    ~Shared() {
      if (job.wire() != nullptr) job.wire()->close();
    }
  };

  static std::shared_ptr<Shared> share(Group& members, Group& neighbours) {
    const Membership& all = members.membership();
    const Job& outer = all.endpoint.job();
    members.barrier();
    std::shared_ptr<Shared> shared;
    if (neighbours.rank() == 0) {
      std::vector<Address> firsts;
      for (std::size_t i = 0; i < all.members.size(); ++i) {
        if (all.starts_process(i)) firsts.push_back(all.members[i]);
      }
      auto wire = firsts.size() > 1 ? outer.wire()->branch(firsts, neighbours.size()) : nullptr;
      shared = std::make_shared<Shared>(neighbours.size(), outer.deadline(), std::move(wire),
                                        members.local_rank());
    }
    neighbours.collective({.operation = "share"}, [&] { hand_round(neighbours, shared); });
    return shared;
  }

  /// Each is lent the first one's pointer, which the transport keeps alive while it is copied.
  static void hand_round(Group& neighbours, std::shared_ptr<Shared>& shared) {
    const Buffer pointer{reinterpret_cast<std::byte*>(&shared), sizeof(shared),
                         NumberType::of<std::uint8_t>()};
    if (neighbours.rank() == 0) {
      for (int other = 1; other < neighbours.size(); ++other) neighbours.send(other, pointer);
      return;
    }
    Membership& self = neighbours.membership();
    self.endpoint.rewrite(self.members[0], pointer, [&](std::byte* first) {
      shared = *reinterpret_cast<const std::shared_ptr<Shared>*>(first);
    });
  }

  std::shared_ptr<Shared> shared_;
  Group group_;
};

}  // namespace dlpar::detail
