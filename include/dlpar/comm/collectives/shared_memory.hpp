// An all-reduce among the threads of one process, in a single pass. Every rank lends block r to
// rank r, which reduces a tile at a time and writes the result into all copies while they are in
// its cache. The order of the operands is the ring's, and so are the bits.
#pragma once

#include <dlpar/comm/collectives/calls.hpp>
#include <dlpar/comm/group.hpp>

namespace dlpar::detail {

void all_reduce_in_shared_memory(Group& group, const AllReduce& call);

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/comm/collectives/shared_memory_impl.hpp>
#endif
