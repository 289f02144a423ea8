// Depthwise convolution of one panel of one image. No sum runs over channels, so there is no
// matrix product: vectors run along the 16 channels and tiles along a row.
#pragma once

#include <cstdint>

#include <dlpar/backend/cpu/kernels/simd.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar::detail::cpu {

/// Output pixels in a tile. The output's width is a multiple of this.
inline constexpr int depthwise_tile = 8;

/// The input is already padded. Each pass writes one of the three arrays and reads the other two.
template <class T>
struct DepthwisePlane {
  Window window;
  Size2 output_size;
  Images<T> input;
  Images<T> output;
  const T* weight = nullptr;  ///< [tap][16]
  T* weight_gradient = nullptr;
  Activation<T> activation = {};

  Index input_step() const { return window.stride.width * panel_width; }

  /// The input under tap (tap_y, tap_x) of output pixel (y, x).
  T* under(Index y, Index x, Index tap_y, Index tap_x) const {
    return input.at(y * window.stride.height + tap_y * window.dilation.height,
                    x * window.stride.width + tap_x * window.dilation.width, 0);
  }
};

enum class ConvPass : std::uint8_t { forward, input_gradient, weight_gradient };

template <class T, ConvPass Pass>
struct Depthwise {
  const DepthwisePlane<T>& whole;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    const DepthwisePlane<T> plane = whole;
    for (Index y = 0; y < plane.output_size.height; ++y) {
      for (Index x = 0; x < plane.output_size.width; x += depthwise_tile) {
        for (int lane = 0; lane < panel_width; lane += S::lanes) {
          tile<typename S::Vector>(plane, y, x, lane);
        }
      }
    }
  }

 private:
  template <class V>
  DLPAR_ALWAYS_INLINE static void tile(const DepthwisePlane<T>& plane, Index y, Index x, int lane) {
    T* const output = plane.output.at(y, x, lane);
    V outputs[depthwise_tile];
    DLPAR_UNROLL
    for (int i = 0; i < depthwise_tile; ++i) {
      outputs[i] = V{};
      if constexpr (Pass != ConvPass::forward) load(outputs[i], output + i * panel_width);
    }
    Index tap = lane;
    for (Index tap_y = 0; tap_y < plane.window.kernel.height; ++tap_y) {
      for (Index tap_x = 0; tap_x < plane.window.kernel.width; ++tap_x, tap += panel_width) {
        apply_tap(plane, tap, plane.under(y, x, tap_y, tap_x) + lane, outputs);
      }
    }
    if constexpr (Pass == ConvPass::forward) {
      DLPAR_UNROLL
      for (int i = 0; i < depthwise_tile; ++i) {
        plane.activation.apply(outputs[i], lane);
        store(output + i * panel_width, outputs[i]);
      }
    }
  }

  template <class V>
  DLPAR_ALWAYS_INLINE static void apply_tap(const DepthwisePlane<T>& plane, Index tap, T* input,
                                            V (&outputs)[depthwise_tile]) {
    V weight{};
    if constexpr (Pass != ConvPass::weight_gradient) load(weight, plane.weight + tap);
    DLPAR_UNROLL
    for (int i = 0; i < depthwise_tile; ++i, input += plane.input_step()) {
      V pixel;
      load(pixel, input);
      if constexpr (Pass == ConvPass::forward) outputs[i] += weight * pixel;
      if constexpr (Pass == ConvPass::weight_gradient) weight += outputs[i] * pixel;
      if constexpr (Pass == ConvPass::input_gradient) store(input, V(pixel + weight * outputs[i]));
    }
    if constexpr (Pass == ConvPass::weight_gradient) store_add(plane.weight_gradient + tap, weight);
  }
};

}  // namespace dlpar::detail::cpu
