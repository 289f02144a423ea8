// The networks that are timed. pytorch_peer.py has the same ones.
#pragma once

#include <dlpar/dlpar.hpp>

namespace networks {

using namespace dlpar;

using models::detail::conv3;

// clang-format off
inline constexpr auto fashion = Sequential{Input{1, 28, 28},
    conv3(32), ReLU{}, MaxPool2d{2}, conv3(64), ReLU{}, MaxPool2d{2},
    Flatten{}, Linear{512}, ReLU{}, Linear{10}};

/// Without local response normalisation, like torchvision's.
inline constexpr auto alexnet = Sequential{Input{3, 224, 224},
    Conv2d{.channels = 64, .kernel = 11, .stride = 4, .padding = 2}, ReLU{}, MaxPool2d{3, 2},
    Conv2d{.channels = 192, .kernel = 5, .padding = 2}, ReLU{}, MaxPool2d{3, 2},
    conv3(384), ReLU{}, conv3(256), ReLU{}, conv3(256), ReLU{}, MaxPool2d{3, 2},
    Flatten{}, Linear{4096}, ReLU{}, Dropout{0.5}, Linear{4096}, ReLU{}, Dropout{0.5},
    Linear{1000}};

inline constexpr auto vgg16 = models::vgg16();

inline constexpr auto resnet18 = models::resnet18();

inline constexpr auto mlp = Sequential{Input{784},
    Linear{1024}, ReLU{}, Linear{1024}, ReLU{}, Linear{1024}, ReLU{}, Linear{10}};
// clang-format on

}  // namespace networks
