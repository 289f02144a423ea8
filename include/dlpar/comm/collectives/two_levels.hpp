// A group with several threads in each of several processes. The threads of a process combine
// their part in shared memory, and only the first of each, its leader, runs the policy.
#pragma once

#include <dlpar/comm/collectives/calls.hpp>
#include <dlpar/comm/group.hpp>

namespace dlpar::detail {

inline bool has_two_levels(const Group& group) {
  return group.processes() > 1 && group.processes() < group.size();
}

template <class Call>
using AmongLeaders = void (*)(Group&, const Call&);

void run_on_two_levels(Group& group, const AllReduce& call, AmongLeaders<AllReduce> policy);
void run_on_two_levels(Group& group, const ReduceScatter& call, AmongLeaders<ReduceScatter> policy);
void run_on_two_levels(Group& group, const AllGather& call, AmongLeaders<AllGather> policy);
void run_on_two_levels(Group& group, const Broadcast& call, AmongLeaders<Broadcast> policy);

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/comm/collectives/two_levels_impl.hpp>
#endif
