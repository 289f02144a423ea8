// Pooling of one image, forward and backward.
#pragma once

#include <algorithm>
#include <cstdint>

#include <dlpar/backend/cpu/kernels/simd.hpp>
#include <dlpar/backend/cpu/sums.hpp>
#include <dlpar/backend/winners.hpp>

namespace dlpar::detail::cpu {

/// Windows without dilation, clipped to the image.
struct PoolWindows {
  Size2 image;
  Size2 pooled;
  Window window;

  constexpr Range rows(Index y) const {
    return clip(y * window.stride.height - window.padding.height, window.kernel.height,
                image.height);
  }
  constexpr Range columns(Index x) const {
    return clip(x * window.stride.width - window.padding.width, window.kernel.width, image.width);
  }

  /// Whether every pixel lies in exactly one window.
  constexpr bool partition_image() const {
    return window.kernel == window.stride && rows(pooled.height - 1).end == image.height &&
           columns(pooled.width - 1).end == image.width;
  }

 private:
  static constexpr Range clip(Index first, Index size, Index limit) {
    return {std::max<Index>(first, 0), std::min(first + size, limit)};
  }
};

/// In registers a winner is a `T`, so that one comparison serves it and its value.
template <class V, class T>
DLPAR_ALWAYS_INLINE inline void store_winners(const Winners<T>& winners, Index i, const V& places) {
  constexpr int lanes = lanes_of<V, T>;
  if (!winners.are_bytes) return store(winners.scalars(i), places);
  if constexpr (lanes == 1) {
    *winners.bytes(i) = static_cast<std::int8_t>(places);
  } else {
    // Compilers narrow by halves with vector instructions, and else lane by lane.
    const auto words = __builtin_convertvector(places, VectorOf<std::int32_t, lanes>);
    const auto halves = __builtin_convertvector(words, VectorOf<std::int16_t, lanes>);
    store(winners.bytes(i), __builtin_convertvector(halves, VectorOf<std::int8_t, lanes>));
  }
}

template <class V, class T>
DLPAR_ALWAYS_INLINE inline void load_winners(V& places, const Winners<T>& winners, Index i) {
  constexpr int lanes = lanes_of<V, T>;
  if (!winners.are_bytes) return load(places, winners.scalars(i));
  if constexpr (lanes == 1) {
    places = *winners.bytes(i);
  } else {
    VectorOf<std::int8_t, lanes> bytes;
    load(bytes, winners.bytes(i));
    const auto halves = __builtin_convertvector(bytes, VectorOf<std::int16_t, lanes>);
    places =
        __builtin_convertvector(__builtin_convertvector(halves, VectorOf<std::int32_t, lanes>), V);
  }
}

template <class T, bool Max>
struct Pool {
  PoolWindows windows;
  Range channels;
  Images<const T> from;
  Images<T> to;
  Winners<T> winners = {};  ///< For max pooling in training, laid out like `to`.
  /// `from` has been through ReLU: a maximum of zero passes no gradient, and has no winner.
  bool rectified = false;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    const Pool self = *this;
    for (Index y = 0; y < self.windows.pooled.height; ++y) {
      const Range rows = self.windows.rows(y);
      for (Index x = 0; x < self.windows.pooled.width; ++x) {
        const Range columns = self.windows.columns(x);
        for_each_panel<S, T>(
            self.channels, [&]<class V, int Count>(Index channel) DLPAR_ALWAYS_INLINE {
              const T* corner = self.from.at(rows.begin, columns.begin, channel);
              T* result = self.to.at(y, x, channel);
              if constexpr (Max) {
                self.template take_max<V, Count>(corner, {rows.size(), columns.size()}, result);
              } else {
                self.template average<V, Count>(corner, {rows.size(), columns.size()}, result);
              }
            });
      }
    }
  }

 private:
  template <class V, int Count>
  DLPAR_ALWAYS_INLINE void take_max(const T* corner, Size2 size, T* result) const {
    constexpr int lanes = lanes_of<V, T>;
    V best[Count];
    V winner[Count];
    DLPAR_UNROLL
    for (int v = 0; v < Count; ++v) {
      load(best[v], corner + v * lanes);
      winner[v] = V{};
    }
    V place{};
    for (Index y = 0; y < size.height; ++y) {
      for (Index x = y == 0 ? 1 : 0; x < size.width; ++x) {
        place += 1;
        DLPAR_UNROLL
        for (int v = 0; v < Count; ++v) {
          V value;
          load(value, corner + y * from.row_stride + x * from.pixel_stride + v * lanes);
          // As in PyTorch, the first of equal values wins, and NaN beats all.
          const auto wins = (value > best[v]) | (value != value);
          const V earlier = best[v];
          best[v] = wins ? value : earlier;
          keep_nan(best[v], earlier);
          keep_nan(best[v], value);
          winner[v] = wins ? place : winner[v];
        }
      }
    }
    DLPAR_UNROLL
    for (int v = 0; v < Count; ++v) {
      store(result + v * lanes, best[v]);
      if (!winners.exist()) continue;
      if (rectified) winner[v] = best[v] <= V{} ? V{} - 1 : winner[v];
      store_winners(winners, (result - to.data) + v * lanes, winner[v]);
    }
  }

  template <class V, int Count>
  DLPAR_ALWAYS_INLINE void average(const T* corner, Size2 size, T* result) const {
    constexpr int lanes = lanes_of<V, T>;
    const auto area = static_cast<T>(windows.window.kernel.area());
    if (size.area() > short_run) {
      sum_pixels<Count * lanes>(corner, size, from, result);
      for (int lane = 0; lane < Count * lanes; ++lane) result[lane] /= area;
      return;
    }
    V sums[Count] = {};
    for (Index y = 0; y < size.height; ++y) {
      for (Index x = 0; x < size.width; ++x) {
        fetch_ahead_of(corner + y * from.row_stride + x * from.pixel_stride);
        DLPAR_UNROLL
        for (int v = 0; v < Count; ++v) {
          load_add(sums[v], corner + y * from.row_stride + x * from.pixel_stride + v * lanes);
        }
      }
    }
    fetch_ahead_of(result);
    const T share = 1 / area;
    DLPAR_UNROLL
    for (int v = 0; v < Count; ++v) store(result + v * lanes, V(sums[v] * share));
  }
};

/// Sends the gradient of each window back to its winner, or evenly to all of its pixels.
template <class T, bool Max>
struct Unpool {
  PoolWindows windows;
  Range channels;
  Images<const T> from;
  Images<T> to;
  Winners<T> winners = {};

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    const Unpool self = *this;
    const bool overwrite = self.windows.partition_image();
    Index clean_rows = 0;
    for (Index y = 0; y < self.windows.pooled.height; ++y) {
      const Range rows = self.windows.rows(y);
      // Rows are zeroed just ahead of their first window, while they will stay in cache.
      const bool last = y + 1 == self.windows.pooled.height;
      for (; !overwrite && clean_rows < (last ? self.windows.image.height : rows.end);
           ++clean_rows) {
        self.template zero_row<S>(clean_rows);
      }
      for (Index x = 0; x < self.windows.pooled.width; ++x) {
        const Range columns = self.windows.columns(x);
        for_each_panel<S, T>(
            self.channels, [&]<class V, int Count>(Index channel) DLPAR_ALWAYS_INLINE {
              self.template send<V, Count>(self.from.at(y, x, channel),
                                           self.to.at(rows.begin, columns.begin, channel),
                                           {rows.size(), columns.size()}, overwrite);
            });
      }
    }
  }

 private:
  template <class S>
  DLPAR_ALWAYS_INLINE void zero_row(Index y) const {
    for (Index x = 0; x < windows.image.width; ++x) {
      for_each_panel<S, T>(channels, [&]<class V, int Count>(Index channel) DLPAR_ALWAYS_INLINE {
        zero<V, Count>(to.at(y, x, channel));
      });
    }
  }

  /// Not part of the lambda above, where nvcc cannot compile a constant vector.
  template <class V, int Count>
  DLPAR_ALWAYS_INLINE static void zero(T* pixel) {
    DLPAR_UNROLL
    for (int v = 0; v < Count; ++v) store(pixel + v * lanes_of<V, T>, V{});
  }

  template <class V, int Count>
  DLPAR_ALWAYS_INLINE void send(const T* source, T* corner, Size2 size, bool overwrite) const {
    constexpr int lanes = lanes_of<V, T>;
    fetch_ahead_of(source);
    V gradient[Count];
    [[maybe_unused]] V winner[Count];
    DLPAR_UNROLL
    for (int v = 0; v < Count; ++v) {
      load(gradient[v], source + v * lanes);
      if constexpr (Max) {
        load_winners(winner[v], winners, (source - from.data) + v * lanes);
      } else {
        gradient[v] *= 1 / static_cast<T>(windows.window.kernel.area());
      }
    }
    V place{};
    for (Index y = 0; y < size.height; ++y) {
      for (Index x = 0; x < size.width; ++x, place += 1) {
        if constexpr (!Max) fetch_ahead_of(corner + y * to.row_stride + x * to.pixel_stride);
        DLPAR_UNROLL
        for (int v = 0; v < Count; ++v) {
          T* const pixel = corner + y * to.row_stride + x * to.pixel_stride + v * lanes;
          V share = gradient[v];
          if constexpr (Max) share = winner[v] == place ? share : V{};
          if (!overwrite) load_add(share, pixel);
          store(pixel, share);
        }
      }
    }
  }
};

}  // namespace dlpar::detail::cpu
