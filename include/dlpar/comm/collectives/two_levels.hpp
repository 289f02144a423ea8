// A group with several threads in each of several processes. Its wire brings the algorithms, which
// are in through_leaders.hpp, so a program without MPI does not compile them.
#pragma once

#include <dlpar/comm/collectives/calls.hpp>
#include <dlpar/comm/group.hpp>

namespace dlpar::detail {

inline bool has_two_levels(const Group& group) {
  return group.processes() > 1 && group.processes() < group.size();
}

class TwoLevels {
 public:
  template <class Call>
  using AmongLeaders = void (*)(Group&, const Call&);

  virtual ~TwoLevels() = default;
  virtual void run(const AllReduce& call, AmongLeaders<AllReduce> policy) = 0;
  virtual void run(const ReduceScatter& call, AmongLeaders<ReduceScatter> policy) = 0;
  virtual void run(const AllGather& call, AmongLeaders<AllGather> policy) = 0;
  virtual void run(const Broadcast& call, AmongLeaders<Broadcast> policy) = 0;
};

}  // namespace dlpar::detail
