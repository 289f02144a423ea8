// Errors, devices and memory of the CUDA runtime. Every call first selects its device, since a
// worker's objects are used from more than one thread.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <limits>
#include <memory>

#include <dlpar/core/error.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar::detail::gpu {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  throw DeviceError(text("CUDA: ", cudaGetErrorString(status)));
}

/// Throws if there is none.
inline int device_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  cudaGetLastError();
  throw DeviceError(text("there is no CUDA device: ",
                         cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status)));
}

inline void select(int device) { check(cudaSetDevice(device)); }

/// For the libraries and kernels that count in `int`.
inline int narrow(Index size) {
  if (size <= std::numeric_limits<int>::max()) return static_cast<int>(size);
  throw DeviceError(text("a matrix or image with a side of ", size, " is too large for a GPU"));
}

enum class Memory : bool { device, pinned };

/// It is freed only when the device has finished all its work, since that may still use it.
inline std::shared_ptr<std::byte> allocate(Memory kind, int device, Index bytes) {
  if (bytes == 0) return nullptr;
  select(device);
  void* memory = nullptr;
  const bool pinned = kind == Memory::pinned;
  const cudaError_t status = pinned ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw DeviceError(text("out of ", pinned ? "pinned host memory" : "memory", " on CUDA device ",
                           device, ": ", ceil_div(bytes, 1 << 20),
                           " MiB more are needed; try a smaller batch, more micro-batches or a "
                           "plan that splits layers"));
  }
  check(status);
  return {static_cast<std::byte*>(memory), [pinned, device](std::byte* block) {
            cudaSetDevice(device);
            cudaDeviceSynchronize();
            pinned ? cudaFreeHost(block) : cudaFree(block);
          }};
}

}  // namespace dlpar::detail::gpu
