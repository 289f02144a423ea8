// One tile of a convolution that filters each channel on its own. It is no matrix product: vectors
// run along the channels, and the tile along a row. Pixels are reached through pointers, so they
// need no copy: one that lies outside the image points to zeros, or to a place for waste.
#pragma once

#include <dlpar/backend/cpu/kernels/strip.hpp>

namespace dlpar::detail::cpu {

inline constexpr int depthwise_tile = 8;
inline constexpr int max_chain = 4;

/// Taps that share their pixels: under tap t, pixel i of the tile has `pixels[i + t]`.
template <class T>
struct TapChain {
  const T* pixels[depthwise_tile + max_chain - 1];
  Index length;
  Index first_tap;
  Index tap_step;
};

template <class T>
struct DepthwiseTile {
  T* pixels[depthwise_tile];  ///< The results; or for the weights' gradient, the output's.
  const TapChain<T>* chains;
  Index chain_count;
  Range channels;  ///< Whole vectors.
  T* weights;      ///< [panel][tap][16]; or their gradient, to add to.
  Index panel_stride;
  Activation<T> activation;
  bool accumulate;
  Lookaheads* lookaheads;
};

template <class T, bool OfWeights>
struct Depthwise {
  const DepthwiseTile<T>& whole;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    using V = typename S::Vector;
    const DepthwiseTile<T>& tile = whole;
    for (Index channel = tile.channels.begin; channel < tile.channels.end; channel += S::lanes) {
      V values[depthwise_tile];
      V bias{};
      if (tile.activation.bias != nullptr) load(bias, tile.activation.bias + channel);
      DLPAR_UNROLL
      for (V& value : values) value = bias;
      if (OfWeights || tile.accumulate) {
        DLPAR_UNROLL
        for (int i = 0; i < depthwise_tile; ++i) load_add(values[i], tile.pixels[i] + channel);
      }
      T* const weights = tile.weights + panel_offset(channel, tile.panel_stride);
      for (const TapChain<T>* chain = tile.chains; chain != tile.chains + tile.chain_count;
           ++chain) {
        if (chain->length == 3)
          apply<3>(*chain, channel, weights, values);
        else if (chain->length == 4)
          apply<4>(*chain, channel, weights, values);
        else if (chain->length == 2)
          apply<2>(*chain, channel, weights, values);
        else
          apply<1>(*chain, channel, weights, values);
      }
      if (channel % panel_width == 0) tile.lookaheads->advance();
      if constexpr (!OfWeights) {
        if (tile.activation.relu) {
          DLPAR_UNROLL
          for (V& value : values) rectify(value);
        }
        DLPAR_UNROLL
        for (int i = 0; i < depthwise_tile; ++i) store(tile.pixels[i] + channel, values[i]);
      }
    }
  }

 private:
  template <int Length, class V>
  DLPAR_ALWAYS_INLINE static void apply(const TapChain<T>& chain, Index channel, T* weights,
                                        V (&values)[depthwise_tile]) {
    T* const first = weights + chain.first_tap * panel_width;
    const Index step = chain.tap_step * panel_width;
    V taps[Length] = {};
    DLPAR_UNROLL
    for (int t = 0; t < (OfWeights ? 0 : Length); ++t) load(taps[t], first + t * step);
    DLPAR_UNROLL
    for (int j = 0; j < depthwise_tile + Length - 1; ++j) {
      V pixel;
      load(pixel, chain.pixels[j] + channel);
      DLPAR_UNROLL
      for (int t = 0; t < Length; ++t) {
        if (j < t || j - t >= depthwise_tile) continue;
        if constexpr (OfWeights) {
          taps[t] += values[j - t] * pixel;
        } else {
          values[j - t] += taps[t] * pixel;
        }
      }
    }
    DLPAR_UNROLL
    for (int t = 0; t < (OfWeights ? Length : 0); ++t) store_add(first + t * step, taps[t]);
  }
};

}  // namespace dlpar::detail::cpu
