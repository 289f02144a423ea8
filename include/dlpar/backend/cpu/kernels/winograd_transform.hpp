// The six transforms of Winograd convolution are one kernel. With a matrix M of
// winograd_matrices.hpp, a tile X is spread to the points as M X Mt, or gathered from them as
// Mt X M. Each backward transform is the adjoint of a forward one:
//
//              input     filter    output
//   forward    spread    spread    gather
//   backward   gather    gather    spread
#pragma once

#include <concepts>
#include <utility>

#include <dlpar/backend/cpu/kernels/simd.hpp>
#include <dlpar/backend/cpu/kernels/winograd_steps.hpp>

namespace dlpar::detail::cpu {

/// Square tiles, `step` apart, whose elements are panels.
template <class T>
struct Tiles {
  T* data = nullptr;
  Index row_stride = 0;
  Index column_stride = 0;
  Index step = 0;

  template <std::same_as<const T> U>
    requires(!std::is_const_v<T>)
  operator Tiles<U>() const {
    return {data, row_stride, column_stride, step};
  }
};

template <class T>
struct TileRun {
  Tiles<const T> from;
  Tiles<T> to;
  Index count = 0;
  Activation<T> activation = {};  ///< Only for gathering outputs.
};

template <class T, WinogradMatrix Which, Direction Way, int Points, int Columns>
struct WinogradTransform {
  const TileRun<T>& tiles;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    transform<S>(Indices<from_size>{}, Indices<to_size>{});
  }

 private:
  template <int Count>
  using Indices = std::make_integer_sequence<int, Count>;

  static constexpr WinogradSteps line = winograd_steps<Which, Way, Points, Columns>;
  static constexpr bool gathers = Way == Direction::gather;
  /// At the points a tile lies in more streams than the processor's own prefetcher follows.
  static constexpr Index ahead = panel_width;
  static constexpr int from_size = gathers ? Points : Columns;
  static constexpr int to_size = gathers ? Columns : Points;

  // There are many of these kernels, and folds compile faster than loops that must be unrolled.
  template <class S, int... I, int... J>
  DLPAR_ALWAYS_INLINE void transform(std::integer_sequence<int, I...> /*from*/,
                                     std::integer_sequence<int, J...> /*to*/) const {
    using V = typename S::Vector;
    const TileRun<T> all = tiles;
    for (Index tile = 0; tile < all.count; ++tile) {
      for (int lane = 0; lane < panel_width; lane += S::lanes) {
        V half_done[to_size][from_size];
        const T* from = all.from.data + tile * all.from.step + lane;
        for (int column = 0; column < from_size; ++column, from += all.from.column_stride) {
          V in[from_size];
          V out[to_size];
          (load(in[I], from + I * all.from.row_stride), ...);
          if constexpr (gathers) (__builtin_prefetch(from + I * all.from.row_stride + ahead), ...);
          transform_line<I...>(in, out, Indices<to_size>{}, Indices<line.count>{});
          ((half_done[J][column] = out[J]), ...);
        }
        T* to = all.to.data + tile * all.to.step + lane;
        for (int row = 0; row < to_size; ++row, to += all.to.row_stride) {
          if constexpr (!gathers)
            (__builtin_prefetch(to + J * all.to.column_stride + ahead, 1), ...);
          V out[to_size];
          transform_line<I...>(half_done[row], out, Indices<to_size>{}, Indices<line.count>{});
          // Input tiles overlap, so their gradients add up.
          if constexpr (gathers && Which == WinogradMatrix::input) {
            (load_add(out[J], to + J * all.to.column_stride), ...);
          }
          if constexpr (gathers && Which == WinogradMatrix::output) {
            if (all.activation.bias != nullptr) (load_add(out[J], all.activation.bias + lane), ...);
            if (all.activation.relu) (rectify(out[J]), ...);
          }
          (store(to + J * all.to.column_stride, out[J]), ...);
        }
      }
    }
  }

  template <int... I, class V, int... J, int... K>
  DLPAR_ALWAYS_INLINE static void transform_line(const V (&in)[from_size], V (&out)[to_size],
                                                 std::integer_sequence<int, J...> /*to*/,
                                                 std::integer_sequence<int, K...> /*steps*/) {
    // Sums start from -0, the only value that a compiler may leave out of an addition.
    V values[1 + from_size + line.count];
    values[WinogradSteps::zero] = -V{};
    ((values[1 + I] = in[I]), ...);
    ((values[1 + from_size + K] =
          values[line.steps[K].sum] +
          static_cast<T>(line.steps[K].coefficient) * values[line.steps[K].term]),
     ...);
    ((out[J] = values[line.outputs[J]]), ...);
  }
};

}  // namespace dlpar::detail::cpu
