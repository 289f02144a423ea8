// A window that slides over channels-last images, for kernels in which a thread makes one element
// and gathers all that it needs. So there are no atomics, and sums have a fixed order.
#pragma once

#include <algorithm>

#include <dlpar/backend/cuda/divisor.hpp>
#include <dlpar/backend/cuda/runtime.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar::detail::gpu {

/// One direction of the window. It counts in `int`, which halves a GPU's work.
struct Axis {
  Axis(Index pixels, Index positions, Index kernel, Index step, Index margin, Index spacing)
      : input(narrow(pixels)),
        output(narrow(positions)),
        taps(narrow(kernel)),
        stride(narrow(step)),
        padding(narrow(margin)),
        dilation(narrow(spacing)),
        by_stride(step) {
    narrow(pixels + 2 * margin + step);
  }

  /// The pixel under a tap of a window, or -1 in the padding.
  DLPAR_HOST_DEVICE int under(int position, int tap) const {
    const int pixel = position * stride - padding + tap * dilation;
    return pixel >= 0 && pixel < input ? pixel : -1;
  }

  /// Calls `visit(position, tap)` for each window that has a tap on `pixel`.
  template <class Visit>
  DLPAR_HOST_DEVICE void for_each_window(int pixel, Visit visit) const {
    const int last = static_cast<int>(by_stride.divide(pixel + padding).quotient);
    for (int position = std::min(last, output - 1); position >= 0; --position) {
      const int offset = pixel + padding - position * stride;
      if (offset > (taps - 1) * dilation) return;
      if (dilation == 1) {
        visit(position, offset);
      } else if (offset % dilation == 0) {
        visit(position, offset / dilation);
      }
    }
  }

  int input;
  int output;
  int taps;
  int stride;
  int padding;
  int dilation;
  Divisor by_stride;
};

/// Its cells have a matrix for each image and a row for each pixel. The pixels that it hands out
/// are counted over all images.
struct Sliding {
  Sliding(const Window& w, Size2 image, Index depth)
      : down(image.height, w.output(image).height, w.kernel.height, w.stride.height,
             w.padding.height, w.dilation.height),
        across(image.width, w.output(image).width, w.kernel.width, w.stride.width, w.padding.width,
               w.dilation.width),
        channels(depth),
        by_input_width(across.input),
        by_output_width(across.output) {}

  Stack inputs(Index images) const { return {images, Index{down.input} * across.input, channels}; }
  Stack outputs(Index images) const {
    return {images, Index{down.output} * across.output, channels};
  }
  DLPAR_HOST_DEVICE int taps() const { return down.taps * across.taps; }

  /// The input pixel under a tap of an output's window; -1 in the padding.
  DLPAR_HOST_DEVICE Index under(const Cell& out, int tap_y, int tap_x) const {
    const Division place = by_output_width.divide(out.row);
    const int y = down.under(static_cast<int>(place.quotient), tap_y);
    const int x = across.under(static_cast<int>(place.remainder), tap_x);
    return y < 0 || x < 0 ? -1 : (out.matrix * down.input + y) * across.input + x;
  }

  /// Calls `visit(input pixel, tap)` for each tap of an output's window that is in the image.
  template <class Visit>
  DLPAR_HOST_DEVICE void for_each_input(const Cell& out, Visit visit) const {
    for (int y = 0; y < down.taps; ++y) {
      for (int x = 0; x < across.taps; ++x) {
        const Index pixel = under(out, y, x);
        if (pixel >= 0) visit(pixel, y * across.taps + x);
      }
    }
  }

  /// Calls `visit(output pixel, tap)` for each window that has a tap on an input.
  template <class Visit>
  DLPAR_HOST_DEVICE void for_each_output(const Cell& in, Visit visit) const {
    const Division place = by_input_width.divide(in.row);
    down.for_each_window(static_cast<int>(place.quotient), [&](int y, int tap_y) {
      across.for_each_window(static_cast<int>(place.remainder), [&](int x, int tap_x) {
        visit((in.matrix * down.output + y) * across.output + x, tap_y * across.taps + tap_x);
      });
    });
  }

  Axis down;
  Axis across;
  Index channels;
  Divisor by_input_width;
  Divisor by_output_width;
};

}  // namespace dlpar::detail::gpu
