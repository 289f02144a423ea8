// How Winograd's algorithm along rows cuts a convolution, and what that costs.
#pragma once

#include <algorithm>
#include <optional>

#include <dlpar/backend/cpu/conv/group.hpp>
#include <dlpar/backend/cpu/kernels/line_transform.hpp>

namespace dlpar::detail::cpu {

/// The kernel is cut into short pieces at stride 1: by rows, by the phases of a stride, and then
/// along what is left. Each piece counts as further channels of the input. A line is a row of the
/// output or, under dilation, those pixels of one that see the same inputs.
struct LineTiling {
  Index taps = 0;    ///< Of the longest piece.
  Index parts = 0;   ///< Of a phase.
  Index phases = 0;  ///< Of a row of the kernel.
  Index pieces = 0;
  Index depth = 0;   ///< Of the products. Each piece starts a panel.
  Index lines = 0;   ///< Of one image.
  Index across = 0;  ///< The tiles in a line.

  static constexpr LineTiling of(const ConvGroup& group, Index parts) {
    const auto& [kernel, stride, padding, dilation] = group.window;
    const Index taps = ceil_div(ceil_div(kernel.width, stride.width), parts);
    const Index phases = std::min(stride.width, kernel.width);
    const Index pieces = kernel.height * phases * parts;
    return {taps,
            parts,
            phases,
            pieces,
            (pieces - 1) * whole_panels(group.in_channels) + group.in_channels,
            group.output.height * dilation.width,
            ceil_div(ceil_div(group.output.width, dilation.width), line_points + 1 - taps)};
  }

  constexpr Index outputs() const { return line_points + 1 - taps; }
  constexpr Index tiles() const { return lines * across; }

  /// As `WinogradTiling::cost`.
  constexpr double cost(Index out_channels, Index samples) const {
    constexpr double image_transform = 16;
    constexpr double filter_transform = 52;
    const auto weights = static_cast<double>(depth * whole_panels(out_channels));
    const auto values = static_cast<double>(whole_panels(depth) + whole_panels(out_channels));
    return line_points *
           (static_cast<double>(tiles()) * (weights + image_transform * values) +
            filter_transform * weights / static_cast<double>(std::max<Index>(samples, 1)));
  }
};

/// None, if none costs less than `rival`.
constexpr std::optional<LineTiling> cheapest_lines(const ConvGroup& group, Index samples,
                                                   double rival) {
  const Window& window = group.window;
  const Index taps = ceil_div(window.kernel.width, window.stride.width);
  if (taps < 2 || (window.stride.width > 1 && window.dilation.width > 1)) return std::nullopt;
  std::optional<LineTiling> best;
  for (Index parts = ceil_div(taps, 9); parts <= ceil_div(taps, 5); ++parts) {
    const LineTiling tiling = LineTiling::of(group, parts);
    const double cost = tiling.cost(group.out_channels, samples);
    if (cost >= rival) continue;
    rival = cost;
    best = tiling;
  }
  return best;
}

}  // namespace dlpar::detail::cpu
