// ConvNeXt (Liu et al., 2022), with torchvision's names and initialisation.
#pragma once

#include <array>

#include <dlpar/nn/blocks/sequential.hpp>
#include <dlpar/nn/layers/activations.hpp>
#include <dlpar/nn/layers/global_avg_pool.hpp>
#include <dlpar/nn/layers/layer_norm.hpp>
#include <dlpar/nn/layers/layer_scale.hpp>
#include <dlpar/nn/layers/linear.hpp>
#include <dlpar/nn/layers/pixel_linear.hpp>
#include <dlpar/nn/layers/stochastic_depth.hpp>

namespace dlpar::models {

/// It keeps its input's shape.
struct ConvNeXtBlock {
  static constexpr LayerNorm norm{.eps = 1e-6};
  static constexpr Init init = Init::transformer_normal;

  double stochastic_depth = 0;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    const Index width = input.shape[0];
    Node x = w.add("block.0", Conv2d{width, 7, 1, 3, 1, width, true, init}, input);
    x = w.add("block.3", PixelLinear{4 * width, true, init}, w.add("block.2", norm, x));
    x = w.add("block.5", PixelLinear{width, true, init}, w.add("block.4", GELU{}, x));
    x = w.add("stochastic_depth", StochasticDepth{stochastic_depth}, w.add(LayerScale{}, x));
    return w.sum(x, input);
  }
};

/// For photos of any size from 32 pixels. `convnext_tiny` gives it an input.
struct ConvNeXt {
  std::array<Index, 4> blocks = {3, 3, 9, 3};
  Index width = 96;  ///< Of the first stage. Each later one doubles it.
  Index classes = 1000;
  double stochastic_depth = 0.1;  ///< Of the last block. It rises evenly from 0 in the first.

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    const Node pooled =
        w.add("avgpool", GlobalAvgPool{}, w.add("features", Features{*this}, input));
    return w.add("classifier.2", Linear{classes, true, ConvNeXtBlock::init},
                 w.add("classifier.0", ConvNeXtBlock::norm, pooled));
  }

 private:
  struct Downsample {
    Index channels;
    bool is_first;

    template <class W>
    constexpr Node wire(const W& w, const Node& input) const {
      const Index patch = is_first ? 4 : 2;
      const Conv2d conv{
          .channels = channels, .kernel = patch, .stride = patch, .init = ConvNeXtBlock::init};
      if (is_first) return w.add(1, ConvNeXtBlock::norm, w.add(0, conv, input));
      return w.add(1, conv, w.add(0, ConvNeXtBlock::norm, input));
    }
  };

  struct Blocks {
    Range numbers;
    double depth_step;

    template <class W>
    constexpr Node wire(const W& w, const Node& input) const {
      Node x = input;
      for (Index i = numbers.begin; i < numbers.end; ++i)
        x = w.add(i - numbers.begin, ConvNeXtBlock{depth_step * static_cast<double>(i)}, x);
      return x;
    }
  };

  struct Features {
    const ConvNeXt& net;

    template <class W>
    constexpr Node wire(const W& w, const Node& input) const {
      const Index last = net.blocks[0] + net.blocks[1] + net.blocks[2] + net.blocks[3] - 1;
      const double depth_step = last > 0 ? net.stochastic_depth / static_cast<double>(last) : 0;
      Node x = input;
      for (Index stage = 0, first = 0; stage < 4; first += net.blocks[stage++]) {
        x = w.add(2 * stage, Downsample{net.width << stage, stage == 0}, x);
        x = w.add(2 * stage + 1, Blocks{{first, first + net.blocks[stage]}, depth_step}, x);
      }
      return x;
    }
  };
};

/// A template only so that a program compiles it just if it is used.
template <std::integral Count = Index>
constexpr auto convnext_tiny(Count classes = 1000, Size2 image = 224,
                             double stochastic_depth = 0.1) {
  const ConvNeXt body{.classes = static_cast<Index>(classes), .stochastic_depth = stochastic_depth};
  return Sequential{Input{Count{3}, image.height, image.width}, Named{"", body}};
}

}  // namespace dlpar::models
