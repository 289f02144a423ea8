// The micro-benchmarks of calibration. Each is a short run of layers whose passes are timed one by
// one. Their sizes vary FLOPs, activations and weights apart, so that a fit can tell them apart.
#pragma once

#include <vector>

#include <dlpar/nn/layers/dropout.hpp>
#include <dlpar/nn/layers/flatten.hpp>
#include <dlpar/nn/models/resnet.hpp>

namespace dlpar::detail {

struct Probe {
  enum class Kind : std::uint8_t { convolutions, odd_layers, linear, linear_with_stored_gradients };

  Kind kind;
  Index batch;
  Index size;  ///< The side of an image, or the features of a flat sample.
  Index width;
  Index first_kernel = 3;

  Shape input() const {
    return kind >= Kind::linear ? Shape{size} : Shape{first_kernel == 3 ? 2 : 3, size, size};
  }

  template <class W>
  Node wire(const W& w, const Node& sample) const {
    Node x = sample;
    Index number = 0;
    const auto add = [&](const auto&... layers) { ((x = w.add(number++, layers, x)), ...); };
    const auto conv = models::ResNetStage::conv;
    if (kind == Kind::convolutions) {
      add(conv(width, first_kernel, first_kernel / 3), ReLU{}, MaxPool2d{2});
      add(conv(2 * width, 3, 1), ReLU{}, conv(2 * width, 3, 1), ReLU{}, MaxPool2d{2});
      add(conv(3 * width, 3, 2), ReLU{}, conv(3 * width, 1, 1), ReLU{}, Flatten{}, Linear{16});
    } else if (kind == Kind::odd_layers) {
      // Only layers that are not fused can be timed apart.
      const AvgPool2d apart{1};
      add(conv(width, first_kernel, 1), apart, BatchNorm{}, ReLU{}, MaxPool2d{3, 2, 1});
      const Node shortcut = x;
      add(conv(width, 3, 1), apart, BatchNorm{}, ReLU{}, conv(width, 1, 1), apart);
      x = w.sum(x, shortcut);
      add(ReLU{}, conv(2 * width, 3, 2), apart, BatchNorm{}, ReLU{});
      add(Conv2d{2 * width, 3, 1, 1, 1, 2 * width}, AvgPool2d{2}, Dropout{}, GlobalAvgPool{});
    } else {
      add(Linear{width}, ReLU{}, Linear{size}, ReLU{}, Flatten{}, Dropout{}, Linear{width / 8});
    }
    return x;
  }
};

inline std::vector<Probe> probes() {
  using enum Probe::Kind;
  std::vector<Probe> all{{convolutions, 48, 24, 16},     {convolutions, 12, 48, 32},
                         {convolutions, 24, 20, 48},     {convolutions, 2, 96, 48, 7},
                         {convolutions, 10, 30, 112, 5}, {convolutions, 3, 20, 224},
                         {convolutions, 4, 144, 64, 9},  {odd_layers, 24, 24, 32},
                         {odd_layers, 5, 104, 48, 7},    {odd_layers, 6, 16, 160}};
  for (const Probe::Kind kind : {linear, linear_with_stored_gradients}) {
    all.insert(all.end(), {{kind, 12, 2560, 1536}, {kind, 72, 1536, 768}, {kind, 320, 512, 1024}});
  }
  return all;
}

}  // namespace dlpar::detail
