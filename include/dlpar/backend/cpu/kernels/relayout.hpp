// Moves one image from one layout to another.
#pragma once

#include <dlpar/backend/cpu/kernels/simd.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar::detail::cpu {

template <class T>
struct Relayout {
  Size2 size;
  Range channels;
  Images<const T> from;
  Images<T> to;
  /// Optional, laid out like `from`: the output of a ReLU, through which `from` is a gradient.
  const T* relu_output = nullptr;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    relu_output != nullptr ? copy<S, true>() : copy<S, false>();
  }

 private:
  template <class S, bool Masks>
  DLPAR_ALWAYS_INLINE void copy() const {
    const Relayout self = *this;
    const Index panels = self.channels.size() / panel_width;
    const Index rest = self.channels.size() % panel_width;
    for (Index y = 0; y < self.size.height; ++y) {
      const T* const source = self.from.at(y, 0, self.channels.begin);
      T* const target = self.to.at(y, 0, self.channels.begin);
      // Moves `Count` vectors or scalars of each pixel.
      const auto along_row = [&]<class V, int Count>(Index panel, Index lane,
                                                     Range pixels) DLPAR_ALWAYS_INLINE {
        const T* in =
            source + panel * self.from.panel_stride + lane + pixels.begin * self.from.pixel_stride;
        T* out = target + panel * self.to.panel_stride + lane + pixels.begin * self.to.pixel_stride;
        for (Index x = pixels.begin; x < pixels.end;
             ++x, in += self.from.pixel_stride, out += self.to.pixel_stride) {
          DLPAR_UNROLL
          for (int i = 0; i < Count * S::lanes; i += S::lanes)
            self.template move<V, Masks>(in + i, out + i);
        }
      };
      // A few pixels at a time, so that both sides are swept nearly in order.
      constexpr Index run = 4;
      for (Index x = 0; x < self.size.width; x += run) {
        const Range pixels = piece(x, run, self.size.width);
        for (Index panel = 0; panel < panels; ++panel)
          along_row.template operator()<typename S::Vector, S::panel_vectors>(panel, 0, pixels);
        Index lane = 0;
        for (; lane + S::lanes <= rest; lane += S::lanes)
          along_row.template operator()<typename S::Vector, 1>(panels, lane, pixels);
        for (; lane < rest; ++lane) along_row.template operator()<T, 1>(panels, lane, pixels);
      }
    }
  }

  template <class V, bool Masks>
  DLPAR_ALWAYS_INLINE void move(const T* source, T* target) const {
    V value;
    load(value, source);
    if constexpr (Masks) {
      V output;
      load(output, relu_output + (source - from.data));
      value = output <= V{} ? V{} : value;
    }
    store(target, value);
  }
};

}  // namespace dlpar::detail::cpu
