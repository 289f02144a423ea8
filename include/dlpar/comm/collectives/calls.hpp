// The four collectives as a policy sees them. All work in place.
#pragma once

#include <cstdint>

#include <dlpar/backend/reduction.hpp>
#include <dlpar/comm/collectives/blocks.hpp>

namespace dlpar {

enum class Collective : std::uint8_t { all_reduce, reduce_scatter, all_gather, broadcast };

/// Every rank ends with the reduction of all ranks' values, the same to the bit.
struct AllReduce {
  Buffer values;
  Reduction reduce;
};

/// Rank r ends with the reduction of block r. Its other blocks are spoilt.
struct ReduceScatter {
  Buffer values;
  Blocks blocks;
  Reduction reduce;

  Buffer block(int rank) const { return values[blocks[rank]]; }
};

/// Every rank ends with block r of rank r, for all r.
struct AllGather {
  Buffer values;
  Blocks blocks;

  Buffer block(int rank) const { return values[blocks[rank]]; }
};

/// Every rank ends with the values of `root`.
struct Broadcast {
  Buffer values;
  int root;
};

}  // namespace dlpar
