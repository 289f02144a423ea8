// The workers as a matrix. Along a row, a tensor group of consecutive ranks splits layers. Down a
// column, a replica group holds the same shards and takes different samples. Ranks beyond the
// workers only serve parameters.
#pragma once

#include <cstdint>

#include <dlpar/core/index.hpp>

namespace dlpar::detail {

/// The ranks that a rank may communicate with.
enum class Axis : std::uint8_t { world, workers, tensor, replica };

/// Every `stride`th rank from `first` on.
struct Ranks {
  int first = 0;
  int count = 1;
  int stride = 1;
};

struct Mesh {
  int workers = 1;
  int tensor_size = 1;
  int servers = 0;
  int rank = 0;

  int size() const { return workers + servers; }
  bool works() const { return rank < workers; }
  int tensor_rank() const { return rank % tensor_size; }
  Range tensor_group() const { return {rank - tensor_rank(), rank - tensor_rank() + tensor_size}; }

  /// A rank that only serves is alone on all but the first axis.
  Ranks along(Axis axis) const {
    if (axis == Axis::world) return {0, size()};
    if (!works()) return {rank, 1};
    if (axis == Axis::workers) return {0, workers};
    if (axis == Axis::tensor) return {rank - tensor_rank(), tensor_size};
    return {tensor_rank(), workers / tensor_size, tensor_size};
  }

  int rank_on(Axis axis) const { return (rank - along(axis).first) / along(axis).stride; }
};

}  // namespace dlpar::detail
