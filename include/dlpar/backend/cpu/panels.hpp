// Kernels see channels in panels of 16 neighbours, whatever the instruction set: one AVX-512
// vector of floats, two of AVX2, four of NEON. The last panel is filled up with zeros.
#pragma once

#include <concepts>
#include <dlpar/core/index.hpp>

namespace dlpar::detail::cpu {

inline constexpr Index panel_width = 16;

constexpr Index panels_in(Index channels) { return ceil_div(channels, panel_width); }
constexpr Index whole_panels(Index channels) { return round_up(channels, panel_width); }

/// At least `size`, and an odd number of panels: rows that far apart use all sets of a cache.
constexpr Index staggered(Index size) { return (panels_in(size) | 1) * panel_width; }

/// Where channel `channel` lies when panels are `panel_stride` apart.
constexpr Index panel_offset(Index channel, Index panel_stride) {
  static_assert(panel_width == 1 << 4);  // A signed division would cost more in inner loops.
  return (channel >> 4) * panel_stride + (channel & (panel_width - 1));
}

/// Images of any layout in which the channels of a panel are adjacent.
template <class T>
struct Images {
  T* data = nullptr;
  Index image_stride = 0;
  Index row_stride = 0;
  Index pixel_stride = 0;
  Index panel_stride = panel_width;

  /// [image][y][x][channel]
  static constexpr Images dense(T* data, Index height, Index width, Index channels) {
    return {data, height * width * channels, width * channels, channels};
  }

  /// [panel][image][y][x][16], with room for `count` images.
  static constexpr Images paneled(T* data, Index count, Index height, Index width) {
    Images images = dense(data, height, width, panel_width);
    images.panel_stride = staggered(count * images.image_stride);
    return images;
  }

  constexpr T* at(Index y, Index x, Index channel) const {
    return data + y * row_stride + x * pixel_stride + panel_offset(channel, panel_stride);
  }

  /// The images from `image` on. An absent buffer stays absent.
  constexpr Images from(Index image) const {
    return on(data == nullptr ? data : data + image * image_stride);
  }

  /// The same layout over other memory.
  template <class U>
  constexpr Images<U> on(U* other) const {
    return {other, image_stride, row_stride, pixel_stride, panel_stride};
  }

  template <std::same_as<const T> U>
    requires(!std::is_const_v<T>)
  constexpr operator Images<U>() const {
    return on<const T>(data);
  }
};

}  // namespace dlpar::detail::cpu
