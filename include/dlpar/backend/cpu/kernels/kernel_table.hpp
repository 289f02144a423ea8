// The kernels of one instruction set, behind function pointers. All other code of the back end is
// compiled once and calls through this table.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include <dlpar/backend/cpu/panels.hpp>

namespace dlpar::detail::cpu {

template <class T>
struct Strip;
template <class T>
struct Bands;
template <class T>
struct TileRun;
template <class T>
struct Relayout;
template <class T, bool Max>
struct Pool;
template <class T, bool Max>
struct Unpool;
template <class T>
struct DepthwiseTile;
template <class T>
struct LineRun;

/// The outputs and taps for which there are kernels.
inline constexpr std::array<std::pair<int, int>, 6> winograd_sizes{
    {{2, 3}, {4, 3}, {6, 3}, {7, 3}, {5, 4}, {4, 5}}};

template <class Arguments>
using Kernel = void (*)(const Arguments&);

/// F(outputs x outputs, taps x taps).
template <class T>
struct WinogradKernels {
  Index outputs;
  Index taps;
  Kernel<TileRun<T>> spread_input, spread_filter, gather_output;
  Kernel<TileRun<T>> gather_input, gather_filter, spread_output;

  constexpr Index points() const { return outputs + taps - 1; }
};

template <class T>
struct StripKernel {
  Index width = 0;
  Kernel<Strip<T>> run = nullptr;
};

template <class T>
struct DepthwiseKernels {
  Index lanes = 1;
  Kernel<DepthwiseTile<T>> filter = nullptr;
  Kernel<DepthwiseTile<T>> weight_gradient = nullptr;
};

/// Products need only `strips` and `relayout`, which take a fraction of the time to compile.
enum class KernelScope : std::uint8_t { products, all };

template <class T>
struct KernelTable {
  Index strip_width() const { return strips[0].width; }
  /// Threads share columns in multiples of this, which is nearly as fast as the widest strip.
  Index column_unit() const { return whole_panels(strips[1].width); }

  std::array<StripKernel<T>, 4> strips = {};  ///< From the widest. Neighbours may be the same.
  Kernel<Bands<T>> bands = nullptr;           ///< Of the widest strips, if those are whole panels.
  Kernel<Relayout<T>> relayout = nullptr;
  std::span<const WinogradKernels<T>> winograd = {};
  Kernel<LineRun<T>> spread_lines = nullptr;
  Kernel<LineRun<T>> gather_lines = nullptr;
  Kernel<Pool<T, true>> max_pool = nullptr;
  Kernel<Unpool<T, true>> max_unpool = nullptr;
  Kernel<Pool<T, false>> average_pool = nullptr;
  Kernel<Unpool<T, false>> average_unpool = nullptr;
  std::array<DepthwiseKernels<T>, 4> depthwise = {};  ///< From the widest vectors to scalars.
};

}  // namespace dlpar::detail::cpu
