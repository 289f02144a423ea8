// Well-known networks. Each is a description like any other, and has no weights yet.
#pragma once

#include <dlpar/nn/blocks/sequential.hpp>
#include <dlpar/nn/layers/conv2d.hpp>
#include <dlpar/nn/layers/dropout.hpp>
#include <dlpar/nn/layers/flatten.hpp>
#include <dlpar/nn/layers/linear.hpp>
#include <dlpar/nn/layers/local_response_norm.hpp>
#include <dlpar/nn/layers/pooling.hpp>
#include <dlpar/nn/layers/relu.hpp>
#include <dlpar/nn/models/resnet.hpp>

namespace dlpar::models {

namespace detail {

constexpr Conv2d conv3(Index channels) {
  return {.channels = channels, .kernel = 3, .padding = 1, .init = Init::kaiming_normal};
}

constexpr Linear dense(Index features) {
  return {.features = features, .init = Init::small_normal};
}

}  // namespace detail

// They are templates only so that a program compiles just those that it uses.
// clang-format off

/// LeNet-5's sizes, with ReLU and max pooling.
template <std::integral Count = Index>
constexpr auto lenet(Count classes = 10) {
  return Sequential{Input{1, 28, 28},
      Conv2d{.channels = 6, .kernel = 5, .padding = 2}, ReLU{}, MaxPool2d{2},
      Conv2d{.channels = 16, .kernel = 5}, ReLU{}, MaxPool2d{2},
      Flatten{}, Linear{120}, ReLU{}, Linear{84}, ReLU{}, Linear{static_cast<Index>(classes)}};
}

/// The single-column AlexNet of "One weird trick", as cuda-convnet2 configures it. That rounds
/// sizes up; the first padding gives the same sizes when they round down.
template <std::integral Count = Index>
constexpr auto alexnet(Count classes = 1000) {
  constexpr LocalResponseNorm norm{.size = 5, .k = 2};
  constexpr MaxPool2d pool{.kernel = 3, .stride = 2};
  return Sequential{Input{3, 224, 224},
      Conv2d{.channels = 64, .kernel = 11, .stride = 4, .padding = 2}, norm, pool, ReLU{},
      Conv2d{.channels = 192, .kernel = 5, .padding = 2}, ReLU{}, norm, pool,
      Conv2d{.channels = 384, .kernel = 3, .padding = 1}, ReLU{},
      Conv2d{.channels = 256, .kernel = 3, .padding = 1}, ReLU{},
      Conv2d{.channels = 256, .kernel = 3, .padding = 1}, pool, ReLU{},
      Flatten{}, Linear{4096}, ReLU{}, Dropout{0.5}, Linear{4096}, ReLU{}, Dropout{0.5},
      Linear{static_cast<Index>(classes)}};
}

/// With torchvision's names and initialisation.
template <std::integral Count = Index>
constexpr auto vgg16(Count classes = 1000) {
  using detail::conv3;
  using detail::dense;
  return Sequential{Input{3, 224, 224},
      Named{"features", Sequential{
          conv3(Count{64}), ReLU{}, conv3(64), ReLU{}, MaxPool2d{2},
          conv3(128), ReLU{}, conv3(128), ReLU{}, MaxPool2d{2},
          conv3(256), ReLU{}, conv3(256), ReLU{}, conv3(256), ReLU{}, MaxPool2d{2},
          conv3(512), ReLU{}, conv3(512), ReLU{}, conv3(512), ReLU{}, MaxPool2d{2},
          conv3(512), ReLU{}, conv3(512), ReLU{}, conv3(512), ReLU{}, MaxPool2d{2}}},
      Flatten{},
      Named{"classifier", Sequential{
          dense(4096), ReLU{}, Dropout{0.5}, dense(4096), ReLU{}, Dropout{0.5},
          dense(static_cast<Index>(classes))}}};
}

// clang-format on

}  // namespace dlpar::models
