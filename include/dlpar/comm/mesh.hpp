// The ranks as a stack of grids, one for each segment of a pipeline. In a row of a grid, a tensor
// group splits layers; in a column, a replica group holds the same shards and takes different
// samples. Ranks beyond the workers only serve parameters.
#pragma once

#include <cstdint>

#include <dlpar/core/index.hpp>

namespace dlpar::detail {

/// The ranks that a rank may communicate with. The middle four lie within its segment.
enum class Axis : std::uint8_t { world, segment, workers, tensor, replica, pipeline };

/// Every `stride`th rank of the world from `first` on.
struct Ranks {
  int first = 0;
  int count = 1;
  int stride = 1;
};

struct Mesh {
  // Of one segment.
  int workers = 1;
  int tensor_size = 1;
  int servers = 0;
  int rank = 0;

  int segments = 1;
  int segment = 0;

  int size() const { return segments * (workers + servers); }
  int world_rank() const { return segment * (workers + servers) + rank; }
  bool works() const { return rank < workers; }
  bool makes_outputs() const { return works() && segment + 1 == segments; }
  int tensor_rank() const { return rank % tensor_size; }
  Range tensor_group() const { return {rank - tensor_rank(), rank - tensor_rank() + tensor_size}; }

  /// A rank that only serves is alone on all but the first two axes.
  Ranks along(Axis axis) const {
    const int first = world_rank() - rank;
    if (axis == Axis::world) return {0, size()};
    if (axis == Axis::segment) return {first, workers + servers};
    if (!works()) return {first + rank, 1};
    if (axis == Axis::workers) return {first, workers};
    if (axis == Axis::tensor) return {first + rank - tensor_rank(), tensor_size};
    if (axis == Axis::pipeline) return {rank, segments, workers + servers};
    return {first + tensor_rank(), workers / tensor_size, tensor_size};
  }

  int rank_on(Axis axis) const { return (world_rank() - along(axis).first) / along(axis).stride; }
};

}  // namespace dlpar::detail
