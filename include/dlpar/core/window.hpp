// The geometry that convolution and pooling share.
#pragma once

#include <dlpar/core/error.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar {

/// A height and a width. One number stands for both: `.kernel = 3` or `.kernel = {1, 7}`.
struct Size2 {
  Index height = 0;
  Index width = 0;

  constexpr Size2() = default;
  constexpr Size2(Index both) : height(both), width(both) {}
  constexpr Size2(Index rows, Index columns) : height(rows), width(columns) {}

  constexpr Index area() const { return height * width; }
  constexpr bool operator==(const Size2&) const = default;
};

namespace detail {

/// A kernel that slides over a zero-padded image.
struct Window {
  Size2 kernel = 1;
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;

  /// The pixels from the first tap to the last.
  constexpr Size2 reach() const {
    return {(kernel.height - 1) * dilation.height + 1, (kernel.width - 1) * dilation.width + 1};
  }

  /// The number of positions in `image`, rounded down as in PyTorch.
  constexpr Size2 output(Size2 image) const {
    if (!within(kernel, 1)) throw ShapeError("the kernel size must be from 1 to 2^24");
    if (!within(stride, 1)) throw ShapeError("the stride must be from 1 to 2^24");
    if (!within(dilation, 1)) throw ShapeError("the dilation must be from 1 to 2^24");
    if (!within(padding, 0)) throw ShapeError("the padding must be from 0 to 2^24");
    const Size2 slack{image.height + 2 * padding.height - reach().height,
                      image.width + 2 * padding.width - reach().width};
    if (slack.height < 0 || slack.width < 0) {
      throw ShapeError("the kernel is larger than the padded input");
    }
    return {slack.height / stride.height + 1, slack.width / stride.width + 1};
  }

 private:
  static constexpr bool within(Size2 size, Index least) {
    return std::min(size.height, size.width) >= least &&
           std::max(size.height, size.width) <= Index{1} << 24;
  }
};

}  // namespace detail
}  // namespace dlpar
