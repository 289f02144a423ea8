// The three products of a convolution, on channels-last images and [output][y][x][input] weights.
// It has no scalar type and no kernels, so that a library behind it needs no nvcc.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <optional>

#include <dlpar/backend/operations.hpp>

namespace dlpar::detail::gpu {

/// Results are overwritten. Every address is aligned to 16 bytes, and `work` to 256.
class ConvAlgorithm {
 public:
  static constexpr Index most_work_bytes = Index{1} << 30;

  virtual ~ConvAlgorithm() = default;

  /// For one sample or more. Returns the bytes of `work`, or nothing if it cannot do that.
  virtual std::optional<Index> prepare(Index samples) = 0;
  virtual void forward(const void* x, const void* w, void* y, void* work) = 0;
  virtual void input_gradient(const void* dy, const void* w, void* dx, void* work) = 0;
  virtual void weight_gradient(const void* x, const void* dy, void* dw, void* work) = 0;
};

/// One stream's handle on a library of convolutions.
class ConvLibrary {
 public:
  virtual ~ConvLibrary() = default;
  virtual std::unique_ptr<ConvAlgorithm> make(const ConvProblem& problem, Index scalar_bytes,
                                              bool tf32) = 0;
};

/// Set by linking `dlpar::cuda`, if that has found cuDNN.
[[gnu::visibility("default")]] inline std::unique_ptr<ConvLibrary> (*open_cudnn)(cudaStream_t) =
    nullptr;

}  // namespace dlpar::detail::gpu
