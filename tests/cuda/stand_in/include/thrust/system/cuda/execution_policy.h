// In place of Thrust's CUDA system: a policy that queues `for_each_n` on a stream of the stand-in.
#pragma once

#include <thrust/execution_policy.h>

#include <type_traits>

#include "cuda/stand_in/machine.hpp"

namespace stand_in {

struct OnStream : thrust::execution_policy<OnStream> {
  explicit OnStream(cudaStream_t chosen) : stream(chosen) {}

  cudaStream_t stream;
};

template <class Iterator, class Size, class Function>
Iterator for_each_n(OnStream& policy, Iterator first, Size count, Function function) {
  static_assert(std::is_trivially_copyable_v<Function>, "a kernel's argument is copied as bytes");
  static_assert(sizeof(first[0]) == 4, "a kernel counts its threads in 32 bits");
  stand_in::count(&Counts::threads, count);
  const auto kernel = [=] {
    for_each_thread(count, [&](unsigned thread) { function(first[thread]); });
  };
  launch(policy.stream, kernel, Work::kernel);
  return first + count;
}

struct NeverWaits {
  static OnStream on(cudaStream_t stream) { return OnStream(stream); }
};

}  // namespace stand_in

THRUST_NAMESPACE_BEGIN
namespace cuda {
inline constexpr stand_in::NeverWaits par_nosync;
}
THRUST_NAMESPACE_END
