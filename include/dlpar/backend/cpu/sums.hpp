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
        visit_each<16>({0, width}, [&](Index i) {
          const auto values = term(Cell{matrix, row, columns.begin + i, start + i});
          DLPAR_UNROLL
          for (Index part = 0; part < parts; ++part) run[part * width + i] += values[part];
        });
      }
      visit_each<16>({0, parts * width}, [&](Index i) {
        totals[i] += run[i];
        run[i] = 0;
      });
    }
    for (Index part = 0; part < parts; ++part) {
      T* const own = sums + (matrix * parts + part) * stack.columns + columns.begin;
      visit_each<16>({0, width},
                     [&](Index i) { own[i] = static_cast<T>(totals[part * width + i]); });
    }
  }
};

template <class T, class Term>
T sum_row(Index row, Index columns, const Term& term) {
  std::array<Wide<T>, 4> lanes{};  // whose additions need not wait for each other
  Index column = 0;
  for (; column + std::ssize(lanes) <= columns; column += std::ssize(lanes)) {
    DLPAR_UNROLL
    for (Index lane = 0; lane < 4; ++lane) lanes[lane] += term(row, column + lane);
  }
  for (; column < columns; ++column) lanes[0] += term(row, column);
  return static_cast<T>((lanes[0] + lanes[1]) + (lanes[2] + lanes[3]));
}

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

/// The sum of each channel of one image in whole panels: the gradient of a bias.
template <class T>
struct SumChannels {
  Size2 size;
  Images<const T> image;
  T* sums;

  /// `channels` starts at a panel.
  DLPAR_ALWAYS_INLINE void operator()(Range channels) const {
    for (Index first = channels.begin; first < channels.end; first += panel_width) {
      T panel[panel_width];
      sum_pixels<panel_width>(image.at(0, 0, first), size, image, panel);
      std::copy_n(panel, std::min(panel_width, channels.end - first), sums + first);
    }
  }
};

}  // namespace dlpar::detail::cpu
