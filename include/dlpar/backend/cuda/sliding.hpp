// A window that slides over channels-last images, for kernels in which a thread makes one element
// and gathers all that it needs. So there are no atomics, and sums have a fixed order.
#pragma once

#include <dlpar/core/host_device.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar::detail::gpu {

struct Element {
  Index image;
  Index y;
  Index x;
  Index channel;
};

struct Sliding {
  Sliding(const Window& taps, Size2 image, Index depth)
      : window(taps), input(image), output(taps.output(image)), channels(depth) {}

  DLPAR_HOST_DEVICE Element element(Index i, Size2 size) const {
    const Index pixel = i / channels;
    return {pixel / size.area(), pixel % size.area() / size.width, pixel % size.width,
            i % channels};
  }

  /// The input pixel, counted over all images, under a tap of an output's window; -1 in the
  /// padding.
  DLPAR_HOST_DEVICE Index under(const Element& out, Index tap_y, Index tap_x) const {
    const Index y =
        out.y * window.stride.height - window.padding.height + tap_y * window.dilation.height;
    const Index x =
        out.x * window.stride.width - window.padding.width + tap_x * window.dilation.width;
    if (y < 0 || y >= input.height || x < 0 || x >= input.width) return -1;
    return (out.image * input.height + y) * input.width + x;
  }

  /// Calls `visit(input pixel, tap)` for each tap of an output's window that is in the image.
  template <class Visit>
  DLPAR_HOST_DEVICE void for_each_input(const Element& out, Visit visit) const {
    for (Index y = 0; y < window.kernel.height; ++y) {
      for (Index x = 0; x < window.kernel.width; ++x) {
        const Index pixel = under(out, y, x);
        if (pixel >= 0) visit(pixel, y * window.kernel.width + x);
      }
    }
  }

  /// Calls `visit(output pixel, tap)` for each window that has a tap on an input.
  template <class Visit>
  DLPAR_HOST_DEVICE void for_each_output(const Element& in, Visit visit) const {
    for (Index y = 0; y < window.kernel.height; ++y) {
      const Index row = position(in.y + window.padding.height - y * window.dilation.height,
                                 window.stride.height, output.height);
      for (Index x = 0; x < window.kernel.width && row >= 0; ++x) {
        const Index column = position(in.x + window.padding.width - x * window.dilation.width,
                                      window.stride.width, output.width);
        if (column >= 0)
          visit((in.image * output.height + row) * output.width + column,
                y * window.kernel.width + x);
      }
    }
  }

  /// Of the window that starts there; -1 if none does.
  DLPAR_HOST_DEVICE static Index position(Index start, Index stride, Index positions) {
    return start >= 0 && start % stride == 0 && start / stride < positions ? start / stride : -1;
  }

  Window window;
  Size2 input;
  Size2 output;
  Index channels;
};

}  // namespace dlpar::detail::gpu
