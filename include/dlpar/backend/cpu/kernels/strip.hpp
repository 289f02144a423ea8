// The micro-kernel under every product: GEMM, linear layers and all passes of convolution.
//
//   result(i, j) = sum over k of left[left_rows[i] + left_depths[k]] * right(k, j)
//
// The left operand is read one scalar at a time through two tables of offsets, so it may be a
// matrix, a transposed one, or the overlapping patches of an image, and is never unfolded.
// A tile of 6 rows by 2 vectors (4 with 32 registers) stays in registers along the whole depth.
// Narrower ones take the columns that are left.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include <dlpar/backend/cpu/kernels/simd.hpp>

namespace dlpar::detail::cpu {

inline constexpr int tile_rows = 6;

/// Memory that will be needed soon. Fetching a little of it with every tile hides its latency
/// behind arithmetic.
class Lookahead {
 public:
  Lookahead() = default;

  template <class T>
  Lookahead(const T* base, Index offset, Index count, Index tiles)
      : next_(reinterpret_cast<std::uintptr_t>(base) + offset * sizeof(T)),
        end_(next_ + count * sizeof(T)),
        lines_per_tile_(
            count == 0 ? 0 : ceil_div(count * sizeof(T), line * std::max<Index>(tiles, 1))) {}

  bool empty() const { return next_ >= end_; }

  /// By the same number of lines each time, so that the processor predicts the loop.
  DLPAR_ALWAYS_INLINE void advance() {
    if (empty()) return;
    const std::uintptr_t goal = next_ + lines_per_tile_ * line;
    for (std::uintptr_t at = std::exchange(next_, goal); at < goal; at += line) prefetch(at);
  }

 private:
  static constexpr Index line = 64;

  std::uintptr_t next_ = 0;
  std::uintptr_t end_ = 0;
  std::uintptr_t lines_per_tile_ = 0;
};

class Lookaheads {
 public:
  static constexpr int most_of_product = 3;
  static constexpr int most_panels = 4;  ///< Of a strip, each of which has one.

  int size() const { return size_; }
  void keep_first(int count) { size_ = count; }

  void add(const Lookahead& lookahead) {
    if (!lookahead.empty()) all_[size_++] = lookahead;
  }

  DLPAR_ALWAYS_INLINE void advance() {
    for (int i = 0; i < size_; ++i) all_[i].advance();
  }

 private:
  std::array<Lookahead, most_of_product + most_panels> all_;
  int size_ = 0;
};

/// Any number of rows, one register tile wide.
template <class T>
struct Strip {
  Index rows = 0;
  Index depth = 0;
  const T* left = nullptr;
  const Index* left_rows = nullptr;
  const Index* left_depths = nullptr;
  const T* right = nullptr;
  Index right_depth_stride = 0;
  Index right_panel_stride = 0;
  T* result = nullptr;
  const Index* result_rows = nullptr;
  Index result_panel_stride = 0;
  bool accumulate = false;  ///< Rows of the result may then overlap.
  Activation<T> activation = {};
  Lookaheads* lookaheads = nullptr;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    for_each_height([&]<int Rows>(Index row) DLPAR_ALWAYS_INLINE {
      lookaheads->advance();
      tile<S, Rows>(row, 0);
    });
  }

  template <class Body>
  DLPAR_ALWAYS_INLINE void for_each_height(const Body& body) const {
    for (Index row = 0; row < rows;) {
      // Tiles of under 4 rows cannot keep the multipliers busy, so 7 to 9 rows make two even tiles.
      const Index left_over = rows - row;
      Index height = tile_rows;
      if (left_over < tile_rows + 4) {
        height = left_over > tile_rows ? (left_over + 1) / 2 : left_over;
      }
      if (height == 6) body.template operator()<6>(row);
      if (height == 5) body.template operator()<5>(row);
      if (height == 4) body.template operator()<4>(row);
      if (height == 3) body.template operator()<3>(row);
      if (height == 2) body.template operator()<2>(row);
      if (height == 1) body.template operator()<1>(row);
      row += height;
    }
  }

  /// Its first column is that of a panel.
  template <class S, int Rows>
  DLPAR_ALWAYS_INLINE void tile(Index first_row, Index panel) const {
    T* const corner = result + panel * result_panel_stride;
    using Vector = typename S::Vector;
    constexpr int vectors = S::tile_vectors;

    Vector sums[Rows][vectors];
    DLPAR_UNROLL
    for (int v = 0; v < vectors; ++v) {
      Vector start{};
      if (activation.bias != nullptr)
        load(start, activation.bias + panel * panel_width + v * S::lanes);
      DLPAR_UNROLL
      for (int i = 0; i < Rows; ++i) sums[i][v] = start;
    }
    const T* left_row[Rows];
    DLPAR_UNROLL
    for (int i = 0; i < Rows; ++i) {
      left_row[i] = left + left_rows[first_row + i];
      DLPAR_UNROLL
      for (int v = 0; v < vectors; v += std::max<int>(64 / sizeof(Vector), 1)) {
        __builtin_prefetch(
            corner + result_rows[first_row + i] + panel_offset(v * S::lanes, result_panel_stride),
            1);
      }
    }

    const T* right_row = right + panel * right_panel_stride;
    _Pragma("GCC unroll 2") for (Index k = 0; k < depth; ++k, right_row += right_depth_stride) {
      Vector factors[vectors];
      DLPAR_UNROLL
      for (int v = 0; v < vectors; ++v) {
        load(factors[v], right_row + panel_offset(v * S::lanes, right_panel_stride));
      }
      const Index offset = left_depths[k];
      DLPAR_UNROLL
      for (int i = 0; i < Rows; ++i) {
        DLPAR_UNROLL
        for (int v = 0; v < vectors; ++v) sums[i][v] += left_row[i][offset] * factors[v];
      }
    }

    write<S>(sums, corner, result_rows + first_row);
  }

 private:
  template <class S, int Rows, int Vectors>
  DLPAR_ALWAYS_INLINE void write(typename S::Vector (&sums)[Rows][Vectors], T* first,
                                 const Index* offsets) const {
    // A copy, because the compiler must assume that each store changes the members.
    const Index panel_stride = result_panel_stride;
    const auto for_each_sum = [&](auto action) DLPAR_ALWAYS_INLINE {
      DLPAR_UNROLL
      for (int i = 0; i < Rows; ++i) {
        T* const row = first + offsets[i];
        DLPAR_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          action(sums[i][v], row + panel_offset(v * S::lanes, panel_stride));
        }
      }
    };
    if (activation.relu) {
      const bool add = accumulate;
      for_each_sum([add](auto& sum, T* to) DLPAR_ALWAYS_INLINE {
        if (add) load_add(sum, to);
        rectify(sum);
        store(to, sum);
      });
    } else if (accumulate) {
      for_each_sum([](auto& sum, T* to) DLPAR_ALWAYS_INLINE { store_add(to, sum); });
    } else {
      for_each_sum([](auto& sum, T* to) DLPAR_ALWAYS_INLINE { store(to, sum); });
    }
  }
};

template <class T, int Vectors>
struct StripOfWidth {
  const Strip<T>& strip;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    static_assert(panels_in(Vectors * S::lanes) <= Lookaheads::most_panels);
    strip.template run<Simd<T, sizeof(typename S::Vector), Vectors>>();
  }
};

/// Several strips side by side, taken a band of rows at a time. Those rows of the left operand stay
/// in L1, and so may lie far apart, while the right streams from L2.
template <class T>
struct Bands {
  const Strip<T>& strip;
  Index count;
  Index lines_ahead;  ///< Of each of the next band's rows, that are fetched beside a tile.
};

template <class T, int Vectors>
struct BandsOfWidth {
  const Bands<T>& bands;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    const Strip<T>& strip = bands.strip;
    strip.for_each_height([&]<int Rows>(Index row) DLPAR_ALWAYS_INLINE {
      const bool has_next = row + 2 * Rows <= strip.rows;
      for (Index i = 0, k = 0; i < bands.count; ++i) {
        strip.lookaheads->advance();
        for (Index line = 0; has_next && line < bands.lines_ahead && k < strip.depth;
             ++line, k += 64 / sizeof(T)) {
          DLPAR_UNROLL
          for (int next = Rows; next < 2 * Rows; ++next)
            __builtin_prefetch(strip.left + strip.left_rows[row + next] + strip.left_depths[k]);
        }
        strip.template tile<Simd<T, sizeof(typename S::Vector), Vectors>, Rows>(
            row, i * panels_in(Vectors * S::lanes));
      }
    });
  }
};

}  // namespace dlpar::detail::cpu
