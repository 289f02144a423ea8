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
    const Relayout self = *this;
    for (Index y = 0; y < self.size.height; ++y) {
      for (Index x = 0; x < self.size.width; ++x) {
        for_each_panel<S, T>(self.channels,
                             [&]<class V, int Count>(Index channel) DLPAR_ALWAYS_INLINE {
                               const T* const source = self.from.at(y, x, channel);
                               T* const target = self.to.at(y, x, channel);
                               DLPAR_UNROLL
                               for (int lane = 0; lane < Count * S::lanes; lane += S::lanes) {
                                 self.template move<V>(source + lane, target + lane);
                               }
                             });
      }
    }
  }

 private:
  template <class V>
  DLPAR_ALWAYS_INLINE void move(const T* source, T* target) const {
    V value;
    load(value, source);
    if (relu_output != nullptr) {
      V output;
      load(output, relu_output + (source - from.data));
      value = output <= V{} ? V{} : value;
    }
    store(target, value);
  }
};

}  // namespace dlpar::detail::cpu
