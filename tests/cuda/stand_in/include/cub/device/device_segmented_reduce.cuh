// In place of CUB's segmented reduction, on a stream of the stand-in.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/stand_in/machine.hpp"

namespace cub {

struct DeviceSegmentedReduce {
  template <class Input, class Offsets, class Operation, class T>
  // NOLINTNEXTLINE(readability-identifier-naming)
  static cudaError_t Reduce(void* work, std::size_t& work_bytes, Input input, T* output,
                            std::int64_t segments, Offsets begins, Offsets ends, Operation combine,
                            T initial, cudaStream_t stream) {
    if (work == nullptr) {
      work_bytes = 1;
      return cudaSuccess;
    }
    stand_in::require_memory(stream, work, work_bytes);
    stand_in::require_memory(stream, output, segments * sizeof(T));
    static_assert(sizeof(begins[0]) == 4, "a kernel counts in 32 bits");
    stand_in::require(ends[0] - begins[0] >= 128, "a block of 256 threads for a short segment");
    stand_in::launch(
        stream,
        [=] {
          for (int segment = 0; segment < segments; ++segment) {
            decltype(combine(initial, input[0])) result = initial;
            // Backwards: CUB keeps no order among the terms.
            for (int i = ends[segment] - 1; i >= begins[segment]; --i)
              result = combine(result, input[i]);
            output[segment] = static_cast<T>(result);
          }
        },
        stand_in::Work::kernel);
    return cudaSuccess;
  }
};

}  // namespace cub
