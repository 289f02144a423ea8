// Convolutions through cuDNN. Its heuristics choose the algorithms, once for each batch size and
// among the deterministic ones. Nothing is timed, so a run repeats bit for bit.
#pragma once

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <list>
#include <memory>
#include <type_traits>

#include <dlpar/backend/cuda/conv_algorithm.hpp>
#include <dlpar/backend/cuda/runtime.hpp>

namespace dlpar::detail::gpu {

inline void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw DeviceError(text("cuDNN: ", cudnnGetErrorString(status)));
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudnnStatus_t (*)(Handle)>;

template <class Handle>
Owned<Handle> create(cudnnStatus_t (*make)(Handle*), cudnnStatus_t (*destroy)(Handle)) {
  Handle handle = nullptr;
  check(make(&handle));
  return {handle, destroy};
}

class CudnnConvolution final : public ConvAlgorithm {
 public:
  CudnnConvolution(cudnnHandle_t handle, const ConvProblem& problem, Index scalar_bytes, bool tf32)
      : handle_(handle),
        problem_(problem),
        type_(scalar_bytes == sizeof(float) ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE),
        tf32_(tf32 && type_ == CUDNN_DATA_FLOAT) {}

  std::optional<Index> prepare(Index samples) override {
    const auto known = std::find_if(choices_.begin(), choices_.end(), [&](const Choice& choice) {
      return choice.samples == samples;
    });
    chosen_ = known != choices_.end() ? &*known : &choices_.emplace_back(choose(samples));
    return chosen_->work_bytes;
  }

  void forward(const void* x, const void* w, void* y, void* work) override {
    const Choice& c = *chosen_;
    check(cudnnConvolutionForward(handle_, one(), c.x.get(), x, c.w.get(), w, c.forward.how.get(),
                                  c.forward.algorithm, work, c.forward.bytes, zero(), c.y.get(),
                                  y));
  }

  void input_gradient(const void* dy, const void* w, void* dx, void* work) override {
    const Choice& c = *chosen_;
    check(cudnnConvolutionBackwardData(handle_, one(), c.w.get(), w, c.y.get(), dy,
                                       c.data.how.get(), c.data.algorithm, work, c.data.bytes,
                                       zero(), c.x.get(), dx));
  }

  void weight_gradient(const void* x, const void* dy, void* dw, void* work) override {
    const Choice& c = *chosen_;
    check(cudnnConvolutionBackwardFilter(handle_, one(), c.x.get(), x, c.y.get(), dy,
                                         c.filter.how.get(), c.filter.algorithm, work,
                                         c.filter.bytes, zero(), c.w.get(), dw));
  }

 private:
  /// Each has a descriptor of its own, since the kind of arithmetic is part of that.
  template <class Algorithm>
  struct Way {
    Owned<cudnnConvolutionDescriptor_t> how =
        create(&cudnnCreateConvolutionDescriptor, &cudnnDestroyConvolutionDescriptor);
    Algorithm algorithm{};
    std::size_t bytes = 0;
  };

  struct Choice {
    Index samples = 0;
    std::optional<Index> work_bytes = std::nullopt;
    Owned<cudnnTensorDescriptor_t> x =
        create(&cudnnCreateTensorDescriptor, &cudnnDestroyTensorDescriptor);
    Owned<cudnnTensorDescriptor_t> y =
        create(&cudnnCreateTensorDescriptor, &cudnnDestroyTensorDescriptor);
    Owned<cudnnFilterDescriptor_t> w =
        create(&cudnnCreateFilterDescriptor, &cudnnDestroyFilterDescriptor);
    Way<cudnnConvolutionFwdAlgo_t> forward = {};
    Way<cudnnConvolutionBwdDataAlgo_t> data = {};
    Way<cudnnConvolutionBwdFilterAlgo_t> filter = {};
  };

  // The factors have the type of the data.
  const void* one() const { return factor<1>(); }
  const void* zero() const { return factor<0>(); }
  template <int Value>
  const void* factor() const {
    static constexpr float as_float = Value;
    static constexpr double as_double = Value;
    return type_ == CUDNN_DATA_FLOAT ? static_cast<const void*>(&as_float) : &as_double;
  }

  Choice choose(Index samples) const {
    Choice c{samples};
    const Size2 output = problem_.output();
    const Shape weight = problem_.weight_shape();
    const Index largest =
        std::max({samples * problem_.image.area() * problem_.in_channels,
                  samples * output.area() * problem_.out_channels, weight.elements()});
    if (largest > std::numeric_limits<int>::max()) return c;

    describe(c.x.get(), samples, problem_.in_channels, problem_.image);
    describe(c.y.get(), samples, problem_.out_channels, output);
    check(cudnnSetFilter4dDescriptor(c.w.get(), type_, CUDNN_TENSOR_NHWC, narrow(weight[0]),
                                     narrow(weight[1]), narrow(weight[2]), narrow(weight[3])));
    const bool found =
        pick(c.forward, &cudnnGetConvolutionForwardAlgorithm_v7,
             &cudnnGetConvolutionForwardWorkspaceSize, c.x.get(), c.w.get(), c.y.get()) &&
        pick(c.data, &cudnnGetConvolutionBackwardDataAlgorithm_v7,
             &cudnnGetConvolutionBackwardDataWorkspaceSize, c.w.get(), c.y.get(), c.x.get()) &&
        pick(c.filter, &cudnnGetConvolutionBackwardFilterAlgorithm_v7,
             &cudnnGetConvolutionBackwardFilterWorkspaceSize, c.x.get(), c.y.get(), c.w.get());
    if (found) c.work_bytes = std::max({c.forward.bytes, c.data.bytes, c.filter.bytes});
    return c;
  }

  void describe(cudnnTensorDescriptor_t tensor, Index samples, Index channels, Size2 size) const {
    check(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NHWC, type_, narrow(samples),
                                     narrow(channels), narrow(size.height), narrow(size.width)));
  }

  /// Takes the first of the ranked algorithms that will do.
  template <class Algorithm, class First, class Second, class Result, class Ranked, class Measure>
  bool pick(Way<Algorithm>& way,
            cudnnStatus_t (*rank)(cudnnHandle_t, First, Second, cudnnConvolutionDescriptor_t,
                                  Result, int, int*, Ranked*),
            Measure measure, First first, Second second, Result result) const {
    const auto& [kernel, stride, padding, dilation] = problem_.window;
    auto* const how = way.how.get();
    check(cudnnSetConvolution2dDescriptor(how, narrow(padding.height), narrow(padding.width),
                                          narrow(stride.height), narrow(stride.width),
                                          narrow(dilation.height), narrow(dilation.width),
                                          CUDNN_CROSS_CORRELATION, type_));
    check(cudnnSetConvolutionGroupCount(how, narrow(problem_.groups)));
    // cuDNN's default allows TF32.
    const cudnnMathType_t allowed = tf32_ ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
    check(cudnnSetConvolutionMathType(how, allowed));

    std::array<Ranked, 16> ranked{};
    int count = 0;
    if (rank(handle_, first, second, how, result, static_cast<int>(ranked.size()), &count,
             ranked.data()) != CUDNN_STATUS_SUCCESS)
      return false;
    for (const Ranked& candidate : std::span(ranked).first(count)) {
      if (candidate.status != CUDNN_STATUS_SUCCESS || candidate.determinism != CUDNN_DETERMINISTIC)
        continue;
      // Never the one that converts to half precision.
      const bool as_ranked = tf32_ && candidate.mathType != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
      check(cudnnSetConvolutionMathType(how, as_ranked ? candidate.mathType : allowed));
      way.algorithm = candidate.algo;
      if (measure(handle_, first, second, how, result, way.algorithm, &way.bytes) ==
              CUDNN_STATUS_SUCCESS &&
          way.bytes <= static_cast<std::size_t>(most_work_bytes))
        return true;
    }
    return false;
  }

  cudnnHandle_t handle_;
  ConvProblem problem_;
  cudnnDataType_t type_;
  bool tf32_;
  std::list<Choice> choices_;
  const Choice* chosen_ = nullptr;
};

class Cudnn final : public ConvLibrary {
 public:
  /// On the device that is selected.
  explicit Cudnn(cudaStream_t stream) { check(cudnnSetStream(handle_.get(), stream)); }

  std::unique_ptr<ConvAlgorithm> make(const ConvProblem& problem, Index scalar_bytes,
                                      bool tf32) override {
    return std::make_unique<CudnnConvolution>(handle_.get(), problem, scalar_bytes, tf32);
  }

  static std::unique_ptr<ConvLibrary> open(cudaStream_t stream) {
    return std::make_unique<Cudnn>(stream);
  }

 private:
  Owned<cudnnHandle_t> handle_ = create(&cudnnCreate, &cudnnDestroy);
};

[[gnu::used]] inline const bool cudnn_is_registered = (open_cudnn = &Cudnn::open, true);

}  // namespace dlpar::detail::gpu
