#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <dlpar/comm/transport/endpoint.hpp>
#include <dlpar/core/random.hpp>

namespace dlpar::detail {

class TwoLevels;

/// One thread's place among others: the state behind a `Group`.
struct Membership {
  Membership(Endpoint own, std::vector<Address> all, std::uint64_t group_id)
      : endpoint(std::move(own)),
        members(std::move(all)),
        id(group_id),
        rank(static_cast<int>(std::find(members.begin(), members.end(), endpoint.address()) -
                              members.begin())) {
    for (std::size_t i = 1; i < members.size(); ++i) processes += starts_process(i) ? 1 : 0;
  }

  /// Of all ranks of the job.
  static Membership of_world(Job& job, int rank) {
    std::vector<Address> all(job.size());
    for (int other = 0; other < job.size(); ++other) all[other] = {other, Lane::main};
    return {{job, all[rank]}, all, 0};
  }

  /// The threads of a process are neighbours in every group.
  bool starts_process(std::size_t member) const {
    const Job& job = endpoint.job();
    return member == 0 || job.process_of(members[member]) != job.process_of(members[member - 1]);
  }

  /// Names a new group. All members must call this at the same place, but nothing is sent.
  std::uint64_t next_id() { return Random(id).bits(++*calls); }

  /// A new group of every `stride`th of the ranks `some`, which include this one, on `lane`.
  Membership part(Range some, Lane lane, std::uint64_t part_id, int stride = 1) const {
    std::vector<Address> threads;
    for (Index i = some.begin; i < some.end; i += stride) threads.push_back(members[i].on(lane));
    const Address own = endpoint.address().on(lane);
    return {own == endpoint.address() ? endpoint : Endpoint(endpoint.job(), own),
            std::move(threads), part_id};
  }

  /// The same group with the same count of calls, so that a rank that calls through one while
  /// another calls through the other is told so.
  Membership alias() const {
    Membership same(endpoint, members, id);
    same.calls = calls;
    return same;
  }

  Endpoint endpoint;
  std::vector<Address> members;
  std::uint64_t id;
  int rank;
  int processes = 1;
  std::shared_ptr<Index> calls = std::make_shared<Index>();
  std::shared_ptr<TwoLevels> levels;  ///< Made when first needed.
  std::shared_ptr<void> library;  ///< Likewise: what a device's own collectives keep for the group.
};

}  // namespace dlpar::detail
