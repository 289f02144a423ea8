// MobileNetV2 (Sandler et al., 2018), with torchvision's names and initialisation.
#pragma once

#include <array>

#include <dlpar/nn/blocks/sequential.hpp>
#include <dlpar/nn/layers/batch_norm.hpp>
#include <dlpar/nn/layers/conv2d.hpp>
#include <dlpar/nn/layers/dropout.hpp>
#include <dlpar/nn/layers/global_avg_pool.hpp>
#include <dlpar/nn/layers/linear.hpp>
#include <dlpar/nn/layers/relu.hpp>

namespace dlpar::models {
namespace detail {

constexpr Conv2d bare_conv(Index channels, Index kernel, Index stride = 1, Index groups = 1) {
  return {channels, kernel, stride, kernel / 2, 1, groups, false, Init::kaiming_normal};
}

struct ConvNormRelu6 {
  Conv2d conv;
  BatchNorm norm;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    return w.add(2, ReLU6{}, w.add(1, norm, w.add(0, conv, input)));
  }
};

}  // namespace detail

/// Widens, filters each channel, and narrows again. It adds its input if that has the same shape.
struct InvertedResidual {
  Index channels = 0;
  Index stride = 1;
  Index expansion = 6;
  BatchNorm norm = {};

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    const Node changed = w.add("conv", Body{*this}, input);
    return stride == 1 && input.shape[0] == channels ? w.sum(changed, input) : changed;
  }

 private:
  struct Body {
    const InvertedResidual& block;

    template <class W>
    constexpr Node wire(const W& w, const Node& input) const {
      using detail::bare_conv, detail::ConvNormRelu6;
      const Index wide = block.expansion * input.shape[0];
      Index number = 0;
      Node x = input;
      if (block.expansion != 1)
        x = w.add(number++, ConvNormRelu6{bare_conv(wide, 1), block.norm}, x);
      x = w.add(number, ConvNormRelu6{bare_conv(wide, 3, block.stride, wide), block.norm}, x);
      return w.add(number + 2, block.norm, w.add(number + 1, bare_conv(block.channels, 1), x));
    }
  };
};

/// For photos of any size. `mobilenet_v2` gives it an input.
struct MobileNetV2 {
  Index classes = 1000;
  BatchNorm norm = {};
  double dropout = 0.2;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    const Node pooled = w.add("avgpool", GlobalAvgPool{}, w.add("features", Features{norm}, input));
    return w.add("classifier.1", Linear{.features = classes, .init = Init::small_normal},
                 w.add("classifier.0", Dropout{dropout}, pooled));
  }

 private:
  struct Features {
    BatchNorm norm;

    template <class W>
    constexpr Node wire(const W& w, const Node& input) const {
      // The channels, the blocks and the first one's stride.
      const std::array<std::array<Index, 3>, 7> stages{
          {{16, 1, 1}, {24, 2, 2}, {32, 3, 2}, {64, 4, 2}, {96, 3, 1}, {160, 3, 2}, {320, 1, 1}}};
      Index number = 0;
      Node x = w.add(number, detail::ConvNormRelu6{detail::bare_conv(32, 3, 2), norm}, input);
      for (const auto& [channels, blocks, stride] : stages) {
        for (Index i = 0; i < blocks; ++i) {
          const InvertedResidual block{channels, i == 0 ? stride : 1, number == 0 ? 1 : 6, norm};
          x = w.add(++number, block, x);
        }
      }
      return w.add(number + 1, detail::ConvNormRelu6{detail::bare_conv(1280, 1), norm}, x);
    }
  };
};

/// A template only so that a program compiles it just if it is used.
template <std::integral Count = Index>
constexpr auto mobilenet_v2(Count classes = 1000, Size2 image = 224, const BatchNorm& norm = {}) {
  const MobileNetV2 body{static_cast<Index>(classes), norm};
  return Sequential{Input{Count{3}, image.height, image.width}, Named{"", body}};
}

}  // namespace dlpar::models
