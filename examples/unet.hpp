// A U-Net (Ronneberger et al., 2015), which gives each pixel a class.
#pragma once

#include <dlpar/dlpar.hpp>

/// One level, with all those below it. Each has half the size and twice the channels.
struct UNet {
  dlpar::Index channels;
  dlpar::Index levels;

  template <class W>
  constexpr dlpar::Node wire(const W& w, const dlpar::Node& input) const {
    using namespace dlpar;
    const Sequential layer{Conv2d{.channels = channels, .kernel = 3, .padding = 1}, GroupNorm{4},
                           ReLU{}};
    const Sequential twice{layer, layer};
    const Node skip = w.add("down", twice, input);
    if (levels == 1) return skip;
    const Node low = w.add("lower", UNet{2 * channels, levels - 1}, w.add(MaxPool2d{2}, skip));
    const Node high =
        w.add("rise", ConvTranspose2d{.channels = channels, .kernel = 2, .stride = 2}, low);
    return w.add("up", twice, w.concatenate(skip, high));
  }
};
