// The sizes of a convolution as its algorithms see them.
#pragma once

#include <dlpar/backend/cpu/panels.hpp>
#include <dlpar/backend/operations.hpp>

namespace dlpar::detail::cpu {

constexpr bool is_pointwise(const Window& window) {
  return window.kernel == 1 && window.stride == 1 && window.padding == 0;
}

/// One group of a convolution. Its weights are [output panel][tap][input channel][16].
struct ConvGroup {
  Size2 image;
  Size2 output;
  Window window;
  Index in_channels = 0;
  Index out_channels = 0;

  constexpr Size2 padded_image() const {
    return {image.height + 2 * window.padding.height, image.width + 2 * window.padding.width};
  }
  constexpr Index depth() const { return window.kernel.area() * in_channels; }

  /// Of the direct algorithm, for each image and pass.
  constexpr double multiplications() const {
    return static_cast<double>(output.area()) *
           static_cast<double>(depth() * whole_panels(out_channels));
  }

  /// A product may fill the last panel of a staged output, which is faster than stopping short.
  template <class T>
  constexpr Index columns_of(const Images<T>& result) const {
    return result.panel_stride == panel_width ? out_channels : whole_panels(out_channels);
  }
};

}  // namespace dlpar::detail::cpu
