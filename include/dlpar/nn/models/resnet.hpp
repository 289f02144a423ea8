// Residual networks (He et al., 2015), with torchvision's strides, names and initialisation.
#pragma once

#include <array>

#include <dlpar/nn/blocks/sequential.hpp>
#include <dlpar/nn/layers/batch_norm.hpp>
#include <dlpar/nn/layers/conv2d.hpp>
#include <dlpar/nn/layers/global_avg_pool.hpp>
#include <dlpar/nn/layers/linear.hpp>
#include <dlpar/nn/layers/pooling.hpp>
#include <dlpar/nn/layers/relu.hpp>

namespace dlpar::models {

/// Residual blocks of one width. The first has the stride, and a projection if the shape changes.
struct ResNetStage {
  Index blocks = 1;
  Index width = 64;
  Index stride = 1;
  /// Three convolutions, which give four times the width, in place of two.
  bool bottleneck = false;
  BatchNorm norm = {};

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    Node x = input;
    for (Index i = 0; i < blocks; ++i) x = wiring.add(i, One{*this, i == 0 ? stride : 1}, x);
    return x;
  }

  static constexpr Conv2d conv(Index channels, Index kernel, Index step) {
    return {.channels = channels,
            .kernel = kernel,
            .stride = step,
            .padding = kernel / 2,
            .bias = false,
            .init = Init::kaiming_normal};
  }

 private:
  struct One {
    const ResNetStage& stage;
    Index step;

    template <class W>
    constexpr Node wire(const W& w, const Node& input) const {
      const Index channels = stage.bottleneck ? 4 * stage.width : stage.width;
      Node x = w.add(
          "conv1", stage.bottleneck ? conv(stage.width, 1, 1) : conv(stage.width, 3, step), input);
      x = w.add(ReLU{}, w.add("bn1", stage.norm, x));
      x = w.add("conv2", conv(stage.width, 3, stage.bottleneck ? step : 1), x);
      x = w.add("bn2", stage.norm, x);
      if (stage.bottleneck) {
        x = w.add("conv3", conv(channels, 1, 1), w.add(ReLU{}, x));
        x = w.add("bn3", stage.norm, x);
      }
      Node shortcut = input;
      if (step != 1 || input.shape[0] != channels) {
        shortcut = w.add("downsample.0", conv(channels, 1, step), input);
        shortcut = w.add("downsample.1", stage.norm, shortcut);
      }
      return w.add(ReLU{}, w.sum(x, shortcut));
    }
  };
};

/// For photos of any size. `resnet18` and `resnet50` give it an input.
struct ResNet {
  std::array<Index, 4> blocks = {2, 2, 2, 2};
  bool bottleneck = false;
  Index classes = 1000;
  BatchNorm norm = {};

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    Node x = w.add("bn1", norm, w.add("conv1", ResNetStage::conv(64, 7, 2), input));
    x = w.add("maxpool", MaxPool2d{3, 2, 1}, w.add("relu", ReLU{}, x));
    const std::array<const char*, 4> names{"layer1", "layer2", "layer3", "layer4"};
    for (std::size_t i = 0; i < names.size(); ++i) {
      const ResNetStage stage{blocks[i], Index{64} << i, i == 0 ? 1 : 2, bottleneck, norm};
      x = w.add(names[i], stage, x);
    }
    return w.add("fc", Linear{classes}, w.add("avgpool", GlobalAvgPool{}, x));
  }
};

// They are templates only so that a program compiles just those that it uses.

template <std::integral Count = Index>
constexpr auto resnet18(Count classes = 1000, Size2 image = 224, const BatchNorm& norm = {}) {
  const ResNet body{{2, 2, 2, 2}, false, static_cast<Index>(classes), norm};
  return Sequential{Input{Count{3}, image.height, image.width}, Named{"", body}};
}

template <std::integral Count = Index>
constexpr auto resnet50(Count classes = 1000, Size2 image = 224, const BatchNorm& norm = {}) {
  const ResNet body{{3, 4, 6, 3}, true, static_cast<Index>(classes), norm};
  return Sequential{Input{Count{3}, image.height, image.width}, Named{"", body}};
}

}  // namespace dlpar::models
