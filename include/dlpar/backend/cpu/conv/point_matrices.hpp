// Tiles and filters at Winograd's points, and the products between them.
#pragma once

#include <dlpar/backend/cpu/conv/algorithm.hpp>
#include <dlpar/backend/cpu/kernels/winograd_transform.hpp>

namespace dlpar::detail::cpu {

/// A matrix for each position in a tile: [position][panel][row][16].
template <class T>
struct PointMatrices {
  T* data = nullptr;
  Index panel_stride = 0;
  Index position_stride = 0;

  [[gnu::noinline]] static PointMatrices claim(Scratch<T>& scratch, Index positions, Index rows,
                                               Index columns) {
    const Index panel_stride = rows * panel_width;
    const Index position_stride = staggered(panels_in(columns) * panel_stride);
    return {scratch.take(positions * position_stride), panel_stride, position_stride};
  }

  /// One tile for each row of a panel, from `row` on.
  Tiles<T> tiles(Index points, Index panel, Index row = 0) const {
    return {data + panel * panel_stride + row * panel_width, points * position_stride,
            position_stride, panel_width};
  }

  /// From a column that starts a panel.
  PointMatrices from(Index column) const {
    return {data + panel_offset(column, panel_stride), panel_stride, position_stride};
  }

  Upcoming<T> next_position(Index columns) const {
    return {data, position_stride, panels_in(columns) * panel_stride, position_stride};
  }
};

/// What the products of some of `all` tiles fetch of the next images. Transforms and copies would
/// else wait for them, while large images would only push the tiles out of the cache.
template <class T>
UpcomingPair<T> share_of(const UpcomingPair<T>& next, Range tiles, Index all) {
  if (std::max(next[0].size, next[1].size) > staging_budget) return {};
  return {next[0].share(tiles, all), next[1].share(tiles, all)};
}

/// result = tiles x filters, at each position.
template <class T>
[[gnu::noinline]] void multiply_points(Context<T>& context, Index positions, Index count,
                                       const PointMatrices<T>& tiles, Index depth,
                                       const PointMatrices<T>& filters,
                                       const PointMatrices<T>& result, Index columns,
                                       const UpcomingPair<T>& next, bool accumulate = false) {
  const Axis rows = Axis::strided(panel_width);
  multiply<T>(context,
              {.rows = count,
               .columns = whole_panels(columns),
               .depth = depth,
               .left = {tiles.data, rows, Axis::paneled(tiles.panel_stride), tiles.position_stride},
               .right = {filters.data, filters.panel_stride, filters.position_stride},
               .result = {result.data, rows, result.panel_stride, result.position_stride},
               .accumulate = accumulate,
               .items = positions,
               .upcoming = {tiles.next_position(depth), next[0].over_items(positions),
                            next[1].over_items(positions)}});
}

/// result = inputs, transposed, x gradients, at each position.
template <class T>
[[gnu::noinline]] void add_filter_gradient(Context<T>& context, Index positions, Index count,
                                           const PointMatrices<T>& inputs, Index in_channels,
                                           const PointMatrices<T>& gradients, Index out_channels,
                                           const PointMatrices<T>& result,
                                           const UpcomingPair<T>& next, bool accumulate) {
  const Axis rows = Axis::strided(panel_width);
  multiply<T>(
      context,
      {.rows = in_channels,
       .columns = whole_panels(out_channels),
       .depth = count,
       .left = {inputs.data, Axis::paneled(inputs.panel_stride), rows, inputs.position_stride},
       .right = {gradients.data, gradients.panel_stride, gradients.position_stride},
       .result = {result.data, rows, result.panel_stride, result.position_stride},
       .accumulate = accumulate,
       .items = positions,
       .upcoming = {inputs.next_position(in_channels), next[0].over_items(positions),
                    next[1].over_items(positions)}});
}

}  // namespace dlpar::detail::cpu
