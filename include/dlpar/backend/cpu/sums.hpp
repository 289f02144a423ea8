// Long sums, whose error does not grow with their length. Their order depends only on their sizes.
#pragma once

#include <algorithm>
#include <array>

#include <dlpar/backend/cpu/elementwise.hpp>
#include <dlpar/backend/long_sum.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar::detail::cpu {

/// Sums each part of a term down the columns of some matrices.
template <class T, class Term>
struct SumColumns {
  static constexpr bool is_compute_bound = ComputeBound<Term>;
  static constexpr Index parts = term_width<Term>;
  /// Columns whose sums are on the stack together, and stay in L1.
  static constexpr Index tile = std::max<Index>(1024 / parts, 1);

  Stack stack;
  Term term;
  T* sums;  ///< [matrix][part][column]

  DLPAR_ALWAYS_INLINE void operator()(Range matrices) const {
    for (Index matrix = matrices.begin; matrix < matrices.end; ++matrix) {
      for (Index first = 0; first < stack.columns; first += tile)
        sum_tile(matrix, piece(first, tile, stack.columns));
    }
  }

 private:
  DLPAR_ALWAYS_INLINE void sum_tile(Index matrix, Range columns) const {
    const Index width = columns.size();
    T run[parts * tile];
    Wide<T> totals[parts * tile];
    std::fill_n(run, parts * width, T{});
    std::fill_n(totals, parts * width, Wide<T>{});
    for (Index first = 0; first < stack.rows; first += short_run) {
      for (Index row = first; row < std::min(first + short_run, stack.rows); ++row) {
        const Index start = (matrix * stack.rows + row) * stack.columns + columns.begin;
        fetch_streams_past({start, start + width}, term);
        visit_each<is_compute_bound>({0, width}, [&](Index i) {
          const auto values = term(Cell{matrix, row, columns.begin + i, start + i});
          DLPAR_UNROLL
          for (Index part = 0; part < parts; ++part) run[part * width + i] += values[part];
        });
      }
      visit_each<is_compute_bound>({0, parts * width}, [&](Index i) {
        totals[i] += run[i];
        run[i] = 0;
      });
    }
    for (Index part = 0; part < parts; ++part) {
      T* const own = sums + (matrix * parts + part) * stack.columns + columns.begin;
      visit_each({0, width}, [&](Index i) { own[i] = static_cast<T>(totals[part * width + i]); });
    }
  }
};

/// Combines the terms of each row in lanes, which need not wait for each other.
template <class T, class Term, class Operation>
struct ReduceRows {
  static constexpr bool is_compute_bound = ComputeBound<Term>;
  static constexpr Index lanes = is_compute_bound ? 16 : 8;
  using Total = std::conditional_t<Addition<Operation, T>, Wide<T>, T>;

  Index columns;
  Term term;
  T initial;
  T* results;

  DLPAR_ALWAYS_INLINE void operator()(Range rows) const {
    const Index in_lanes = columns / lanes * lanes;
    for (Index row = rows.begin; row < rows.end; ++row) {
      Total parts[lanes];
      for (Total& part : parts) part = Addition<Operation, T> ? T{} : initial;
      for (Index first = 0; first < in_lanes; first += lanes) {
        visit_blocks<lanes>({0, lanes}, [&](Index i) DLPAR_ALWAYS_INLINE {
          parts[i] = combine(parts[i], term(row, first + i));
        });
      }
      Total fours[4];
      DLPAR_UNROLL
      for (Index i = 0; i < lanes; ++i)
        fours[i % 4] = i < 4 ? parts[i] : combine(fours[i % 4], parts[i]);
      Total total = combine(combine(fours[0], fours[2]), combine(fours[1], fours[3]));
      for (Index column = in_lanes; column < columns; ++column)
        total = combine(total, term(row, column));
      results[row] = static_cast<T>(combine(initial, total));
    }
  }

 private:
  DLPAR_ALWAYS_INLINE static Total combine(Total a, Total b) {
    return std::conditional_t<Addition<Operation, T>, Sum, Operation>{}(a, b);
  }
};

/// The sums over the pixels of an image of `Lanes` adjacent channels, of which `corner` is the
/// first. Only the strides of `layout` count.
template <Index Lanes, class T>
DLPAR_ALWAYS_INLINE inline void sum_pixels(const T* corner, Size2 size,
                                           const Images<const T>& layout, T* sums) {
  Wide<T> totals[Lanes] = {};
  for (Index y = 0; y < size.height; ++y) {
    for (Index first = 0; first < size.width; first += short_run) {
      T run[Lanes] = {};
      for (Index x = first; x < std::min(first + short_run, size.width); ++x) {
        const T* const pixel = corner + y * layout.row_stride + x * layout.pixel_stride;
        DLPAR_UNROLL
        for (Index lane = 0; lane < Lanes; ++lane) run[lane] += pixel[lane];
      }
      for (Index lane = 0; lane < Lanes; ++lane) totals[lane] += run[lane];
    }
  }
  for (Index lane = 0; lane < Lanes; ++lane) sums[lane] = static_cast<T>(totals[lane]);
}

/// The sum of each channel of one image: the gradient of a bias.
template <class T>
struct SumChannels {
  Size2 size;
  Images<const T> image;
  T* sums;

  /// `channels` starts at a panel.
  DLPAR_ALWAYS_INLINE void operator()(Range channels) const {
    sum<1>({sum<8>({sum<panel_width>(channels), channels.end}), channels.end});
  }

 private:
  /// Returns the first channel that is left.
  template <Index Lanes>
  DLPAR_ALWAYS_INLINE Index sum(Range channels) const {
    Index first = channels.begin;
    for (; first + Lanes <= channels.end; first += Lanes)
      sum_pixels<Lanes>(image.at(0, 0, first), size, image, sums + first);
    return first;
  }
};

}  // namespace dlpar::detail::cpu
