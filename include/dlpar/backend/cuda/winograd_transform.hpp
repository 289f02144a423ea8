// Winograd's transforms, with a thread for each channel of each tile. With a matrix M of
// winograd_matrices.hpp, a tile X is spread to the points as M X Mt, or gathered from them as
// Mt X M. Values at the points lie as [point][tile][channel], ready for one product a point.
#pragma once

#include <utility>

#include <dlpar/backend/cuda/device_span.hpp>
#include <dlpar/backend/cuda/divisor.hpp>
#include <dlpar/backend/cuda/packs.hpp>
#include <dlpar/backend/cuda/runtime.hpp>
#include <dlpar/backend/winograd_matrices.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar::detail::gpu {

/// Tiles of channels-last images, or of filters. Each block of `fold` pixels counts as one pixel
/// with that many times the channels, which turns a strided convolution into a plain one.
struct Tiles {
  Size2 image;
  Index channels;
  Size2 count;  ///< Of tiles in an image.
  Index step;   ///< From one tile to the next, in blocks.
  Size2 fold = 1;
  Size2 padding = 0;     ///< From the first tile to the image, in pixels.
  bool flipped = false;  ///< Turned by half a circle.
  Divisor by_count = Divisor(count.width);
  Divisor by_channels = Divisor(channels);
  Divisor by_fold = Divisor(fold.width);

  Stack cells(Index images) const { return {images, count.area(), fold.area() * channels}; }

  /// Where one channel of one tile is in memory.
  struct Tile {
    Index corner;
    Index down;         ///< To the next row.
    Index across;       ///< To the next column.
    unsigned rows = 0;  ///< A bit for each that is in the image.
    unsigned columns = 0;

    DLPAR_HOST_DEVICE bool has(int y, int x) const { return (rows >> y & columns >> x & 1) != 0; }
    DLPAR_HOST_DEVICE Index at(int y, int x) const { return corner + y * down + x * across; }
  };

  DLPAR_HOST_DEVICE Tile find(const Cell& cell, int side) const {
    const Division place = by_count.divide(cell.row);
    const Division channel = by_channels.divide(cell.column);
    const Division within = by_fold.divide(channel.quotient);
    const Index start = flipped ? side - 1 : 0;
    const Index top =
        (place.quotient * step + start) * fold.height + within.quotient - padding.height;
    const Index left =
        (place.remainder * step + start) * fold.width + within.remainder - padding.width;
    const Index down = flipped ? -fold.height : fold.height;
    const Index across = flipped ? -fold.width : fold.width;
    Tile tile{
        ((cell.matrix * image.height + top) * image.width + left) * channels + channel.remainder,
        down * image.width * channels, across * channels};
    for (int i = 0; i < side; ++i) {
      if (top + i * down >= 0 && top + i * down < image.height) tile.rows |= 1U << i;
      if (left + i * across >= 0 && left + i * across < image.width) tile.columns |= 1U << i;
    }
    return tile;
  }
};

/// A product with M, or with Mt, whose entries are constants of the code and whose zeros are free.
template <class T, WinogradMatrix Which, int Points, int Side, bool Transposed>
struct WinogradLine {
  static constexpr int inputs = Transposed ? Points : Side;
  static constexpr int outputs = Transposed ? Side : Points;
  static constexpr WinogradRows matrix = winograd_matrix(Which, Points, Side);

  template <int Out, int In>
  static constexpr T entry = static_cast<T>(Transposed ? matrix[In][Out] : matrix[Out][In]);

  /// Adds to `out`.
  DLPAR_HOST_DEVICE static void apply(const T* in, T* out) {
    add_all(in, out, std::make_integer_sequence<int, inputs * outputs>{});
  }

  template <int... Number>
  DLPAR_HOST_DEVICE static void add_all(const T* in, T* out,
                                        std::integer_sequence<int, Number...>) {
    (add<Number / inputs, Number % inputs>(in, out), ...);
  }

  template <int Out, int In>
  DLPAR_HOST_DEVICE static void add(const T* in, T* out) {
    constexpr T factor = entry<Out, In>;
    if constexpr (factor != 0) out[Out] += factor * in[In];
  }

  /// Along the rows of a tile, and then along its columns.
  template <class Load, class Store>
  DLPAR_HOST_DEVICE static void apply_twice(Load load, Store store) {
    T columns[outputs][inputs];
    DLPAR_UNROLLED
    for (int y = 0; y < inputs; ++y) {
      T row[inputs];
      T result[outputs] = {};
      DLPAR_UNROLLED
      for (int x = 0; x < inputs; ++x) row[x] = load(y, x);
      apply(row, result);
      DLPAR_UNROLLED
      for (int x = 0; x < outputs; ++x) columns[x][y] = result[x];
    }
    DLPAR_UNROLLED
    for (int x = 0; x < outputs; ++x) {
      T result[outputs] = {};
      apply(columns[x], result);
      DLPAR_UNROLLED
      for (int y = 0; y < outputs; ++y) store(y, x, result[y]);
    }
  }
};

template <class T, WinogradMatrix Which, int Points, int Side>
struct WinogradTransform {
  struct Spread {
    Tiles tiles;
    DeviceSpan<const T> from;
    DeviceSpan<T> points;

    DLPAR_HOST_DEVICE void operator()(Cell cell) const {
      const Tiles::Tile tile = tiles.find(cell, Side);
      const auto apart = static_cast<Index>(points.size() / (Points * Points));
      WinogradLine<T, Which, Points, Side, false>::apply_twice(
          [&](int y, int x) { return tile.has(y, x) ? from[tile.at(y, x)] : T{}; },
          [&](int p, int q, T value) { points[(p * Points + q) * apart + cell.index] = value; });
    }
  };

  struct Gather {
    Tiles tiles;
    DeviceSpan<const T> points;
    DeviceSpan<T> to;

    DLPAR_HOST_DEVICE void operator()(Cell cell) const {
      const Tiles::Tile tile = tiles.find(cell, Side);
      const auto apart = static_cast<Index>(points.size() / (Points * Points));
      WinogradLine<T, Which, Points, Side, true>::apply_twice(
          [&](int p, int q) { return points[(p * Points + q) * apart + cell.index]; },
          [&](int y, int x, T value) {
            if (tile.has(y, x)) to[tile.at(y, x)] = value;
          });
    }
  };
};

}  // namespace dlpar::detail::gpu
