#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <dlpar/backend/cuda/blas.hpp>
#include <dlpar/backend/cuda/conv_algorithm.hpp>
#include <dlpar/backend/cuda/reducer.hpp>

namespace dlpar {

enum class CudaConvolution : std::uint8_t {
  automatic,       ///< cuDNN where it has a deterministic algorithm, else im2col.
  cudnn,           ///< cuDNN, or an error.
  im2col,          ///< Products of patches, through cuBLAS.
  prefer_winograd  ///< Winograd wherever it applies, else as `automatic`.
};

struct CudaOptions {
  /// Among the visible ones. By default the workers of a machine take them in turn.
  std::optional<int> device = std::nullopt;
  bool tf32 = false;  ///< Lets products round their `float` inputs to 11 bits.
  CudaConvolution convolution = CudaConvolution::automatic;
};

namespace detail::gpu {

/// One thread's stream and handles. A handle is made when an operation first asks for it.
template <class T>
class Context {
 public:
  Context(const CudaOptions& wanted, int local_rank)
      : options(with_device(wanted, local_rank)), stream(*options.device), reducer(stream) {}

  Blas& blas() { return blas_ ? *blas_ : blas_.emplace(stream, options.tf32); }

  /// Null if it is not to be used.
  ConvLibrary* cudnn() {
    if (options.convolution == CudaConvolution::im2col || open_cudnn == nullptr) return nullptr;
    if (!cudnn_) cudnn_ = open_cudnn(stream.handle());
    return cudnn_.get();
  }

  CudaOptions options;
  Stream stream;
  Reducer<T> reducer;

 private:
  static CudaOptions with_device(CudaOptions options, int local_rank) {
    const int count = device_count();
    const int device = options.device.emplace(options.device.value_or(local_rank % count));
    if (device < 0 || device >= count)
      throw DeviceError(text("there is no CUDA device ", device, "; ", count, " are visible"));
    if (options.convolution == CudaConvolution::cudnn && open_cudnn == nullptr)
      throw DeviceError("this program was built without cuDNN");
    return options;
  }

  std::optional<Blas> blas_;
  std::unique_ptr<ConvLibrary> cudnn_;
};

/// Hands out parts of an operation's scratch memory, each aligned as the libraries like. Without
/// memory it only counts.
template <class T>
class Carver {
 public:
  explicit Carver(DeviceSpan<T> memory = {}) : memory_(memory) {}

  DeviceSpan<T> take(Index size) {
    const Index first = std::exchange(used_, used_ + round_up(size, 256 / sizeof(T)));
    return memory_.empty() ? memory_ : memory_.subspan(first, size);
  }

  Index used() const { return used_; }

 private:
  DeviceSpan<T> memory_;
  Index used_ = 0;
};

}  // namespace detail::gpu
}  // namespace dlpar
