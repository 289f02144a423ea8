// Whether Winograd's algorithm applies to a convolution, and what it would cost.
#pragma once

#include <optional>
#include <utility>

#include <dlpar/backend/cpu/conv/group.hpp>
#include <dlpar/backend/cpu/kernels/kernel_table.hpp>

namespace dlpar::detail::cpu {

/// A strided convolution is first folded: each stride x stride cell of pixels becomes one pixel
/// with that many times the channels, and the stride 1. So 11 x 11 at stride 4 becomes 3 x 3.
struct WinogradTiling {
  Index outputs = 0;   ///< Along the side of a tile.
  Index taps = 0;      ///< Along the side of the folded kernel.
  Index channels = 0;  ///< Of the folded input.
  Size2 tiles;         ///< Of one image.

  static constexpr std::optional<WinogradTiling> of(const ConvGroup& group, Index outputs,
                                                    Index taps) {
    const auto& [kernel, stride, padding, dilation] = group.window;
    const Size2 folded{ceil_div(kernel.height, stride.height),
                       ceil_div(kernel.width, stride.width)};
    if (dilation != 1 || folded != taps) return std::nullopt;
    return WinogradTiling{
        outputs,
        taps,
        group.in_channels * stride.area(),
        {ceil_div(group.output.height, outputs), ceil_div(group.output.width, outputs)}};
  }

  constexpr Index points() const { return outputs + taps - 1; }
  constexpr Index positions() const { return points() * points(); }

  /// The weights' gradient is a sum over all tiles, whose rounding error the transform magnifies.
  /// With 9 points, many more tiles than this would take it past 2e-5.
  constexpr bool accurate_for(Index samples) const {
    return points() < 9 || samples * tiles.area() <= 8192;
  }

  /// For few tiles, large filters are best transformed a block at a time and used at once. Else
  /// they would go to memory and back, which takes longer than their products.
  constexpr bool streams_filters(Index out_channels, Index samples) const {
    return samples * tiles.area() <= 128 && positions() * channels * out_channels > Index{1} << 18;
  }

  /// For each image and pass, in the time of one multiplication at full speed.
  constexpr double cost(Index out_channels, Index samples) const {
    // For each value at the points, as measured with AVX2.
    constexpr double image_transform = 16;
    const double filter_transform = streams_filters(out_channels, samples) ? 16 : 52;
    const auto weights = static_cast<double>(channels * whole_panels(out_channels));
    const auto values = static_cast<double>(whole_panels(channels) + whole_panels(out_channels));
    return static_cast<double>(positions()) *
           (static_cast<double>(tiles.area()) * (weights + image_transform * values) +
            filter_transform * weights / static_cast<double>(std::max<Index>(samples, 1)));
  }
};

/// None, if none costs less than `rival`.
constexpr std::optional<WinogradTiling> cheapest_tiling(const ConvGroup& group, Index samples,
                                                        double rival) {
  std::optional<WinogradTiling> best;
  for (const auto& [outputs, taps] : winograd_sizes) {
    const auto tiling = WinogradTiling::of(group, outputs, taps);
    if (!tiling || !tiling->accurate_for(samples)) continue;
    const double cost = tiling->cost(group.out_channels, samples);
    if (cost >= rival) continue;
    rival = cost;
    best = tiling;
  }
  return best;
}

}  // namespace dlpar::detail::cpu
