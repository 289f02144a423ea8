// Compiles the kernels for an instruction set, and fills its table.
#pragma once

#include <array>
#include <utility>

#include <dlpar/backend/cpu/kernels/depthwise.hpp>
#include <dlpar/backend/cpu/kernels/kernel_table.hpp>
#include <dlpar/backend/cpu/kernels/line_transform.hpp>
#include <dlpar/backend/cpu/kernels/pooling.hpp>
#include <dlpar/backend/cpu/kernels/portable_strip.hpp>
#include <dlpar/backend/cpu/kernels/relayout.hpp>
#include <dlpar/backend/cpu/kernels/strip.hpp>
#include <dlpar/backend/cpu/kernels/winograd_transform.hpp>

namespace dlpar::detail::cpu {

// Most of the code here is Winograd's transforms. They are straight lines of arithmetic, on which
// the further passes of g++'s -O2 spend a third of the time and find nothing. Of the flags that are
// kept, the first fuses multiplications with additions.
#if defined(__OPTIMIZE__) && !defined(__clang__)
#define DLPAR_FEW_PASSES \
  gnu::optimize("O1", "expensive-optimizations", "gcse", "strict-aliasing", "align-loops")
#else
#define DLPAR_FEW_PASSES
#endif

/// Whatever the compiler's flags allow.
template <class S>
struct Baseline : S {
  template <class Body, class Arguments = Body>
  static void compiled(const Arguments& arguments) {
    Body{arguments}.template run<S>();
  }

  template <class Body, class Arguments>
  static void compiled_quickly(const Arguments& arguments) {
    Body{arguments}.template run<S>();
  }
};

#ifdef __x86_64__
// An attribute, because clang ignores `#pragma GCC target`.
template <class T, class S = Simd<T, 32>>
struct Avx2 : S {
  template <class Body, class Arguments = Body>
  [[gnu::target("avx2,fma"), gnu::flatten]] static void compiled(const Arguments& arguments) {
    Body{arguments}.template run<S>();
  }

  template <class Body, class Arguments>
  [[gnu::target("avx2,fma"), gnu::flatten, DLPAR_FEW_PASSES]] static void compiled_quickly(
      const Arguments& arguments) {
    Body{arguments}.template run<S>();
  }
};

template <class T, class S = Simd<T, 64>>
struct Avx512 : S {
  template <class Body, class Arguments = Body>
  [[gnu::target("avx512f,avx2,fma"), gnu::flatten]] static void compiled(
      const Arguments& arguments) {
    Body{arguments}.template run<S>();
  }

  template <class Body, class Arguments>
  [[gnu::target("avx512f,avx2,fma"), gnu::flatten, DLPAR_FEW_PASSES]] static void compiled_quickly(
      const Arguments& arguments) {
    Body{arguments}.template run<S>();
  }
};
#endif

template <class T, class Target, WinogradMatrix Which, Direction Way, int Points, int Columns>
inline constexpr Kernel<TileRun<T>> winograd_kernel =
    &Target::template compiled_quickly<WinogradTransform<T, Which, Way, Points, Columns>,
                                       TileRun<T>>;

template <class T, class Target, int Outputs, int Taps>
constexpr WinogradKernels<T> winograd_kernels() {
  using enum WinogradMatrix;
  using enum Direction;
  constexpr int points = Outputs + Taps - 1;
  return {Outputs,
          Taps,
          winograd_kernel<T, Target, input, spread, points, points>,
          winograd_kernel<T, Target, filter, spread, points, Taps>,
          winograd_kernel<T, Target, output, gather, points, Outputs>,
          winograd_kernel<T, Target, input, gather, points, points>,
          winograd_kernel<T, Target, filter, gather, points, Taps>,
          winograd_kernel<T, Target, output, spread, points, Outputs>};
}

template <class T, class Target, std::size_t... Size>
constexpr auto winograd_kernels_of(std::index_sequence<Size...> /*sizes*/) {
  return std::array{
      winograd_kernels<T, Target, winograd_sizes[Size].first, winograd_sizes[Size].second>()...};
}

template <class T, class Target>
inline constexpr auto all_winograd_kernels =
    winograd_kernels_of<T, Target>(std::make_index_sequence<winograd_sizes.size()>());

template <class T, class Target>
inline constexpr DepthwiseKernels<T> depthwise_kernels{
    Target::lanes, &Target::template compiled<Depthwise<T, false>, DepthwiseTile<T>>,
    &Target::template compiled<Depthwise<T, true>, DepthwiseTile<T>>};

template <class T, class Target, int Vectors>
inline constexpr StripKernel<T> strip_kernel{
    Index{Vectors} * Target::lanes, &Target::template compiled<StripOfWidth<T, Vectors>, Strip<T>>};

template <class T, KernelScope Scope, class Target>
constexpr KernelTable<T> image_kernels() {
  KernelTable<T> table;
  table.relayout = &Target::template compiled<Relayout<T>>;
  if constexpr (Scope == KernelScope::all) {
    table.max_pool = &Target::template compiled<Pool<T, true>>;
    table.max_unpool = &Target::template compiled<Unpool<T, true>>;
    table.average_pool = &Target::template compiled<Pool<T, false>>;
    table.average_unpool = &Target::template compiled<Unpool<T, false>>;
    table.depthwise = {depthwise_kernels<T, Target>, depthwise_kernels<T, Target>,
                       depthwise_kernels<T, Baseline<BaselineSimd<T>>>,
                       depthwise_kernels<T, Baseline<NoSimd<T>>>};
  }
  return table;
}

template <class T, KernelScope Scope, class Target, class NarrowTarget = Target>
constexpr KernelTable<T> tuned_kernels() {
  KernelTable<T> table = image_kernels<T, Scope, NarrowTarget>();
  // AVX-512 has registers for 24 sums, which need half as many loads for each multiplication.
  constexpr int most_vectors = sizeof(typename Target::Vector) == 64 ? 4 : Target::tile_vectors;
  table.strips = {strip_kernel<T, Target, most_vectors>,
                  strip_kernel<T, Target, Target::tile_vectors>,
                  strip_kernel<T, Target, Target::tile_vectors / 2>,
                  strip_kernel<T, NarrowTarget, NarrowTarget::tile_vectors / 2>};
  if constexpr (most_vectors * Target::lanes % panel_width == 0)
    table.bands = &Target::template compiled<BandsOfWidth<T, most_vectors>, Bands<T>>;
  if constexpr (Scope == KernelScope::all) {
    table.winograd = all_winograd_kernels<T, Target>;
    table.spread_lines = &Target::template compiled<LineTransform<T, false>, LineRun<T>>;
    table.gather_lines = &Target::template compiled<LineTransform<T, true>, LineRun<T>>;
    table.depthwise[0] = depthwise_kernels<T, Target>;
  }
  return table;
}

template <class T, KernelScope Scope>
constexpr KernelTable<T> portable_kernels() {
  KernelTable<T> table = image_kernels<T, Scope, Baseline<BaselineSimd<T>>>();
  table.strips.fill({portable_strip_width, &run_portable_strip<T, BaselineSimd<T>>});
  return table;
}

}  // namespace dlpar::detail::cpu
