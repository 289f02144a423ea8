// For the GPU against the CPU. g++ builds these tests on the stand-in, and nvcc on the real
// libraries.
#pragma once

#include <dlpar/cuda.hpp>

#include "support/run.hpp"

#ifndef __CUDACC__
#include "cuda/stand_in/machine.hpp"
#endif

namespace dlpar::test {

using Gpu = Cuda<double>;
using GpuRun = BasicRun<Gpu>;

#ifdef __CUDACC__
inline void under_schedule(Index /*number*/, FunctionRef<void()> test) { test(); }
inline constexpr Index schedules = 1;
#else
inline void with(const stand_in::Settings& settings, FunctionRef<void()> test) {
  stand_in::settings() = settings;
  test();
  stand_in::settings() = {};
  CHECK(stand_in::counts().alive == 0);
}

inline constexpr Index schedules = 3;
inline void under_schedule(Index number, FunctionRef<void()> test) {
  INFO("schedule ", number % schedules);
  with({.schedule = static_cast<stand_in::Schedule>(number % schedules)}, test);
}
#endif

inline CudaConvolution way_number(Index number) {
  using enum CudaConvolution;
  return std::array{automatic, im2col, prefer_winograd}.at(number % 3);
}

// clang-format off
inline constexpr auto odd = Sequential{Input{4, 9, 11},
    Conv2d{6, {2, 3}, {2, 1}, {1, 2}, {1, 2}, 2}, AvgPool2d{{3, 2}, {1, 2}, 1}, ReLU{},
    MaxPool2d{{1, 2}, 1}, Conv2d{.channels = 6, .kernel = 3, .padding = 1, .groups = 6, .bias = false},
    LocalResponseNorm{4, 1, 0.6}, PixelLinear{5}, SiLU{}, LayerScale{3}, StochasticDepth{0.3}, ReLU6{},
    Conv2d{3, 1}, MaxPool2d{3, 2, 1}, ReLU{}, Flatten{}, Linear{7}};
// clang-format on

template <Backend B>
std::vector<typename B::Scalar> weights_after_a_step(const detail::GraphBuilder<B>& layers,
                                                     Index batch,
                                                     const typename B::Options& options = {}) {
  std::vector<typename B::Scalar> weights;
  on_one_worker([&](Group& world) {
    Trainer<B> trainer(DataParallel<>{}, world, layers, SoftmaxCrossEntropy{}, Sgd{.lr = 1},
                       {.backend = options});
    trainer.step(random_samples(layers, batch));
    weights = all_weights(trainer);
  });
  return weights;
}

template <class T, class Network>
double error_of_a_step(const Network& network, Index batch, const CudaOptions& options) {
  return relative_error(
      weights_after_a_step(detail::GraphBuilder<Cuda<T>>(network), batch, options),
      weights_after_a_step(Layers(network), batch));
}

#ifndef __CUDACC__
inline long counted(long stand_in::Counts::* counter, FunctionRef<void()> work) {
  const long before = stand_in::counts().*counter;
  work();
  return stand_in::counts().*counter - before;
}
#endif

/// Its channels come in packs. It has strides, a projection, a plain shortcut and a pooled stem.
inline constexpr auto bottlenecks = Sequential{
    Input{3, 16, 16},
    Conv2d{.channels = 8, .kernel = 5, .stride = 2, .padding = 2, .bias = false},
    BatchNorm{},
    ReLU{},
    MaxPool2d{3, 1, 1},
    Named{"wide", models::ResNetStage{.blocks = 2, .width = 8, .stride = 2, .bottleneck = true}},
    Named{"plain", models::ResNetStage{.blocks = 1, .width = 32}},
    GlobalAvgPool{},
    Named{"fc", Linear{5}}};

inline constexpr auto small_gpt = Sequential{
    Input{32},
    models::Gpt2{
        .vocabulary = 19, .positions = 32, .width = 16, .layers = 1, .heads = 2, .dropout = 0.1}};

}  // namespace dlpar::test
