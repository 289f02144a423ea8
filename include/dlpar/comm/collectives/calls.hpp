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

namespace detail {

/// A collective that is left to the wire's own algorithm.
struct NativeCall {
  Collective collective;
  Buffer values;
  Blocks blocks = Partition{};
  const Reduction* reduce = nullptr;
  int root = 0;
};

}  // namespace detail
}  // namespace dlpar
