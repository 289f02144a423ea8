// cuDNN's convolutions, by their definition. The descriptors are the real library's, which needs no
// GPU for them, so it checks their arguments and computes the strides and the output's size.

#include <cudnn.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "machine.hpp"

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming)

struct cudnnContext {
  int device = current_device();
  cudaStream_t stream = nullptr;
};

namespace {

// Of three algorithms, the first is not deterministic, and the second needs too much memory.
constexpr int usable = 2;
constexpr std::size_t work_bytes = 1000;

struct Images {
  explicit Images(cudnnTensorDescriptor_t tensor) {
    cudnnGetTensor4dDescriptor(tensor, &type, &n, &c, &h, &w, strides.data(), &strides[1],
                               &strides[2], &strides[3]);
  }

  long at(long image, long channel, long y, long x) const {
    return image * strides[0] + channel * strides[1] + y * strides[2] + x * strides[3];
  }
  long size() const { return long{n} * c * h * w; }

  cudnnDataType_t type{};
  int n = 0, c = 0, h = 0, w = 0;
  std::array<int, 4> strides{};
};

enum class Result : std::uint8_t { output, input, filter };

struct Problem {
  Problem(cudnnTensorDescriptor_t input, cudnnFilterDescriptor_t filter,
          cudnnConvolutionDescriptor_t how, cudnnTensorDescriptor_t output)
      : x(input), y(output) {
    cudnnDataType_t filter_type{};
    cudnnDataType_t compute_type{};
    std::array<int, 4> expected{};
    cudnnGetFilter4dDescriptor(filter, &filter_type, &format, &k, &c, &r, &s);
    cudnnGetConvolution2dDescriptor(how, &pad_h, &pad_w, &stride_h, &stride_w, &dilation_h,
                                    &dilation_w, &mode, &compute_type);
    cudnnGetConvolutionGroupCount(how, &groups);
    cudnnGetConvolutionMathType(how, &math);
    require(
        cudnnGetConvolution2dForwardOutputDim(how, input, filter, expected.data(), &expected[1],
                                              &expected[2], &expected[3]) == CUDNN_STATUS_SUCCESS &&
            expected == std::array{y.n, y.c, y.h, y.w} && x.c == c * groups,
        "sizes of a convolution that do not fit");
    require(x.type == y.type && x.type == filter_type && x.type == compute_type, "mixed types");
    require(math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, "half precision");
  }

  long filter_size() const { return long{k} * c * r * s; }

  /// Calls `visit` with the places in input, filter and output of every multiplication.
  template <class Visit>
  void for_each_product(Visit visit) const {
    const bool flips = (mode == CUDNN_CONVOLUTION) != (settings().fault == Fault::flips_filters);
    for (long out = 0; out < y.size(); ++out) {
      const long column = out % y.w, row = out / y.w % y.h, channel = out / y.w / y.h % k,
                 image = out / y.w / y.h / k;
      for (long tap = 0; tap < long{r} * s; ++tap) {
        const long at_y = row * stride_h - pad_h + tap / s * dilation_h;
        const long at_x = column * stride_w - pad_w + tap % s * dilation_w;
        if (at_y < 0 || at_y >= x.h || at_x < 0 || at_x >= x.w) continue;
        const long stored = flips ? r * s - 1 - tap : tap;
        for (long depth = 0; depth < c; ++depth) {
          const long weight = format == CUDNN_TENSOR_NHWC ? (channel * r * s + stored) * c + depth
                                                          : (channel * c + depth) * r * s + stored;
          visit(x.at(image, channel / (k / groups) * c + depth, at_y, at_x), weight,
                y.at(image, channel, row, column));
        }
      }
    }
  }

  Images x;
  Images y;
  cudnnTensorFormat_t format{};
  cudnnConvolutionMode_t mode{};
  cudnnMathType_t math{};
  int k = 0, c = 0, r = 0, s = 0, groups = 0;
  int pad_h = 0, pad_w = 0, stride_h = 0, stride_w = 0, dilation_h = 0, dilation_w = 0;
};

struct Call {
  Problem problem;
  Result result;
  const void* x;
  const void* w;
  const void* y;
  const void* alpha;
  const void* beta;
  int algorithm;
  void* work;
  std::size_t bytes;

  template <class T>
  void launch_as(cudaStream_t stream) const {
    require(*static_cast<const T*>(alpha) == 1 && *static_cast<const T*>(beta) == 0,
            "factors other than 1 and 0");
    const std::array operands{y, x, w};  // in the order of Result
    const std::array sizes{problem.y.size(), problem.x.size(), problem.filter_size()};
    for (int i = 0; i < 3; ++i) {
      require_memory(stream, operands.at(i), sizes.at(i) * sizeof(T));
      require(reinterpret_cast<std::uintptr_t>(operands.at(i)) % 16 == 0,
              "an operand that is not aligned");
    }
    auto* const out = static_cast<T*>(const_cast<void*>(operands.at(static_cast<int>(result))));
    launch(stream, [*this, out, size = sizes.at(static_cast<int>(result))] {
      const auto *inputs = static_cast<const T*>(x), *weights = static_cast<const T*>(w),
                 *outputs = static_cast<const T*>(y);
      std::memset(work, 0xFF, bytes);
      std::fill_n(out, size, T{});
      problem.for_each_product([&](long input, long weight, long output) {
        if (result == Result::output) out[output] += inputs[input] * weights[weight];
        if (result == Result::input) out[input] += outputs[output] * weights[weight];
        if (result == Result::filter) out[weight] += outputs[output] * inputs[input];
      });
    });
  }

  cudnnStatus_t launch_on(cudnnHandle_t handle) const {
    require(handle->device == current_device(), "cuDNN on another device");
    require(algorithm == usable && bytes >= work_bytes, "an algorithm that will not do");
    require_memory(handle->stream, work, bytes);
    const bool is_float = problem.x.type == CUDNN_DATA_FLOAT;
    if (is_float && problem.math != CUDNN_FMA_MATH) count(&Counts::tf32_products);
    is_float ? launch_as<float>(handle->stream) : launch_as<double>(handle->stream);
    return CUDNN_STATUS_SUCCESS;
  }
};

template <class Ranked>
cudnnStatus_t rank(int room, int* found, Ranked* ranked) {
  count(&Counts::searches);
  *found = std::min(room, usable + 1);
  for (int i = 0; i < *found; ++i) {
    ranked[i] = {};
    ranked[i].algo = static_cast<decltype(ranked->algo)>(i);
    ranked[i].status =
        settings().cudnn_has_algorithms ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
    ranked[i].determinism = i == 0 ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
    ranked[i].mathType = CUDNN_TENSOR_OP_MATH;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t measure(int algorithm, size_t* bytes) {
  *bytes = algorithm == 1 ? std::size_t{1} << 40 : work_bytes;
  return CUDNN_STATUS_SUCCESS;
}

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using How = cudnnConvolutionDescriptor_t;

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  count(&Counts::allocations);
  count(&Counts::alive);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  count(&Counts::alive, -1);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t /*handle*/, Tensor x, Filter w,
                                                     How how, Tensor y, int room, int* found,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranked) {
  const Problem checked(x, w, how, y);
  return rank(room, found, ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t /*handle*/, Filter w, Tensor dy, How how, Tensor dx, int room, int* found,
    cudnnConvolutionBwdDataAlgoPerf_t* ranked) {
  const Problem checked(dx, w, how, dy);
  return rank(room, found, ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t /*handle*/, Tensor x, Tensor dy, How how, Filter dw, int room, int* found,
    cudnnConvolutionBwdFilterAlgoPerf_t* ranked) {
  const Problem checked(x, dw, how, dy);
  return rank(room, found, ranked);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t /*handle*/, Tensor /*x*/,
                                                      Filter /*w*/, How /*how*/, Tensor /*y*/,
                                                      cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
  return measure(algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t /*handle*/, Filter /*w*/,
                                                           Tensor /*dy*/, How /*how*/,
                                                           Tensor /*dx*/,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           size_t* bytes) {
  return measure(algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t /*handle*/, Tensor /*x*/, Tensor /*dy*/, How /*how*/, Filter /*dw*/,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  return measure(algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Tensor x_is,
                                      const void* x, Filter w_is, const void* w, How how,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* work, size_t bytes,
                                      const void* beta, Tensor y_is, void* y) {
  return Call{{x_is, w_is, how, y_is}, Result::output, x, w, y, alpha, beta, algorithm, work, bytes}
      .launch_on(handle);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter w_is,
                                           const void* w, Tensor dy_is, const void* dy, How how,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* work,
                                           size_t bytes, const void* beta, Tensor dx_is, void* dx) {
  return Call{
      {dx_is, w_is, how, dy_is}, Result::input, dx, w, dy, alpha, beta, algorithm, work, bytes}
      .launch_on(handle);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Tensor x_is,
                                             const void* x, Tensor dy_is, const void* dy, How how,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void* work,
                                             size_t bytes, const void* beta, Filter dw_is,
                                             void* dw) {
  return Call{
      {x_is, dw_is, how, dy_is}, Result::filter, x, dw, dy, alpha, beta, algorithm, work, bytes}
      .launch_on(handle);
}

// NOLINTEND(readability-identifier-naming)
