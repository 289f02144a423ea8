// Cuts a matrix product into blocks that fit the caches, and each block into strips.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include <dlpar/backend/cpu/context.hpp>
#include <dlpar/backend/cpu/kernels/strip.hpp>

namespace dlpar::detail::cpu {

/// Maps an index to an offset through up to three nested loops, such as (image, y, x).
struct Axis {
  struct Loop {
    Index count = std::numeric_limits<Index>::max();
    Index stride = 0;
  };

  Loop inner;
  Loop middle = {};
  Index outer_stride = 0;

  static constexpr Axis strided(Index stride) { return {{.stride = stride}}; }
  static constexpr Axis paneled(Index stride) { return {{panel_width, 1}, {.stride = stride}}; }

  [[gnu::noinline]] void list(Range indices, Index* offsets) const {
    // Most products start at 0, and for a small one the divisions would tell.
    Index i = indices.begin == 0 ? 0 : indices.begin % inner.count;
    Index j = indices.begin == 0 ? 0 : indices.begin / inner.count % middle.count;
    Index k = indices.begin == 0 ? 0 : indices.begin / inner.count / middle.count;
    for (Index* const end = offsets + indices.size(); offsets != end; i = 0) {
      Index offset = i * inner.stride + j * middle.stride + k * outer_stride;
      const Index stride = inner.stride;
      for (Index* const stop = offsets + std::min(inner.count - i, end - offsets); offsets != stop;
           offset += stride) {
        *offsets++ = offset;
      }
      if (++j < middle.count) continue;
      j = 0;
      ++k;
    }
  }
};

/// Memory for a product to fetch while it works on its first item, and how it moves for the next.
template <class T>
struct Upcoming {
  const T* data = nullptr;
  Index offset = 0;
  Index size = 0;
  Index item_stride = 0;

  /// The share of it that belongs to `part` of `whole`.
  Upcoming share(Range part, Index whole) const {
    return {data, offset + size * part.begin / whole, size * part.size() / whole};
  }

  Upcoming over_items(Index items) const { return {data, offset, size / items, size / items}; }
};

template <class T>
using UpcomingPair = std::array<Upcoming<T>, 2>;

/// result = left x right, for `items` sets of operands. `right` is padded to whole panels.
template <class T>
struct Product {
  struct Left {
    const T* data;
    Axis rows;
    Axis depth;
    Index item_stride = 0;
  };
  struct Right {
    const T* data;
    Index panel_stride;
    Index item_stride = 0;
    Index depth_stride = panel_width;
  };
  struct Result {
    T* data;
    Axis rows;
    Index panel_stride;
    Index item_stride = 0;
  };

  Index rows;
  Index columns;
  Index depth;
  Left left;
  Right right;
  Result result;
  bool accumulate = false;
  Activation<T> activation = {};
  Index items = 1;
  std::array<Upcoming<T>, Lookaheads::most_of_product> upcoming = {};
  bool in_bands = false;      ///< See `Bands`. The right operand's panels must follow each other.
  bool rows_overlap = false;  ///< Of the result, each of which begins after the one before.
};

/// One thread's part of a product.
template <class T>
class Multiplication {
 public:
  /// With these, a strip of the right operand stays in or near L1, and a block of the left in L2.
  static constexpr Index max_rows = 192;
  static constexpr Index max_depth = 256;

  Multiplication(const KernelTable<T>& kernels, const Product<T>& product)
      : kernels_(kernels), p_(product) {}

  void run(Range items, Range rows, Range columns) {
    const Index block_rows = round_up(even_length(rows.size(), max_rows), tile_rows);
    const Index block_depth = even_length(p_.depth, max_depth);
    const Index tiles = ceil_div(rows.size(), tile_rows) * ceil_div(p_.depth, block_depth) *
                        ceil_div(columns.size(), kernels_.strip_width());
    for (Index item = items.begin; item < items.end; ++item) {
      lookaheads_.keep_first(0);
      for (const auto& [data, offset, size, item_stride] : p_.upcoming)
        lookaheads_.add(Lookahead(data, offset + item * item_stride, size, tiles));
      for (Index row = rows.begin; row < rows.end; row += block_rows) {
        list_rows(piece(row, block_rows, rows.end));
        // Once even for a depth of zero, which makes a result of zeros.
        for (Index k = 0; k == 0 || k < p_.depth; k += block_depth) {
          list_depths(piece(k, block_depth, p_.depth));
          run_block(item, columns);
        }
      }
    }
  }

 private:
  void list_rows(Range rows) {
    if (rows == rows_) return;
    rows_ = rows;
    p_.left.rows.list(rows, left_rows_.data());
    p_.result.rows.list(rows, result_rows_.data());
    if (!p_.rows_overlap) return;
    // Each element then gets its terms in the order of their columns, however wide a strip is.
    std::reverse(left_rows_.begin(), left_rows_.begin() + rows.size());
    std::reverse(result_rows_.begin(), result_rows_.begin() + rows.size());
  }

  void list_depths(Range depths) {
    if (depths == depths_) return;
    depths_ = depths;
    p_.left.depth.list(depths, left_depths_.data());
  }

  Index right_offset(Index item, Index depth, Index column) const {
    return item * p_.right.item_stride + depth * p_.right.depth_stride +
           panel_offset(column, p_.right.panel_stride);
  }

  /// A panel of the right operand in the strip that follows the one at `column`.
  Lookahead panel_after(Index item, Index column, Range columns, Index panel) const {
    const Index tiles = ceil_div(rows_.size(), tile_rows);
    // A lone tile streams at the speed of memory anyway, and the processor sees that coming.
    if (tiles < 2 || p_.right.depth_stride != panel_width) return {};
    const Index next = column + std::max(kernels_.strip_width(), panel_width);
    Index offset = right_offset(item, depths_.begin, next);
    if (next >= columns.end && depths_.end < p_.depth) {
      offset = right_offset(item, depths_.end, columns.begin);
    } else if (next >= columns.end && item + 1 < p_.items) {
      offset = right_offset(item + 1, 0, columns.begin);
    }
    return {p_.right.data, offset + panel * p_.right.panel_stride, depths_.size() * panel_width,
            tiles};
  }

  void run_block(Index item, Range columns) {
    const Activation<T> activation{depths_.begin == 0 ? p_.activation.bias : nullptr,
                                   depths_.end == p_.depth && p_.activation.relu};
    Strip<T> strip{.rows = rows_.size(),
                   .depth = depths_.size(),
                   .left = p_.left.data + item * p_.left.item_stride,
                   .left_rows = left_rows_.data(),
                   .left_depths = left_depths_.data(),
                   .right_depth_stride = p_.right.depth_stride,
                   .right_panel_stride = p_.right.panel_stride,
                   .result_rows = result_rows_.data(),
                   .result_panel_stride = p_.result.panel_stride,
                   .accumulate = p_.accumulate || depths_.begin > 0,
                   .lookaheads = &lookaheads_};
    const int lasting = lookaheads_.size();
    const auto move_to = [&](Index column) {
      // It is null on a worker that has no inputs of a split layer.
      if (p_.right.data != nullptr)
        strip.right = p_.right.data + right_offset(item, depths_.begin, column);
      strip.result = p_.result.data + item * p_.result.item_stride +
                     panel_offset(column, p_.result.panel_stride);
      strip.activation = activation.from(column);
    };
    Index column = columns.begin;
    while (p_.in_bands && kernels_.bands != nullptr &&
           columns.end - column >= kernels_.strip_width()) {
      move_to(column);
      column += run_bands(strip, columns.end - column, columns.size());
      lookaheads_.keep_first(lasting);
    }
    while (column < columns.end) {
      const StripKernel<T>& kernel = kernel_for(columns.end - column);
      for (Index panel = 0; panel < panels_in(kernel.width); ++panel)
        lookaheads_.add(panel_after(item, column, columns, panel));
      move_to(column);
      if (columns.end - column >= kernel.width) {
        kernel.run(strip);
      } else {
        run_narrow(kernel, strip, columns.end - column);
      }
      lookaheads_.keep_first(lasting);
      column += kernel.width;
    }
  }

  /// On as many of the `next` columns as leave room in L2. Returns their number.
  Index run_bands(const Strip<T>& strip, Index next, Index all) {
    constexpr Index most = 1024 / sizeof(T);
    const Index count = std::min(next, most) / kernels_.strip_width();
    const Index size = panels_in(count * kernels_.strip_width()) * p_.right.panel_stride;
    if (all > most && rows_.size() > tile_rows)
      lookaheads_.add(
          Lookahead(strip.right, size, size, count * ceil_div(rows_.size(), tile_rows)));
    kernels_.bands({strip, count, ceil_div(strip.depth * Index{sizeof(T)}, 64 * count)});
    return count * kernels_.strip_width();
  }

  /// One that wastes less than the narrowest is wide.
  const StripKernel<T>& kernel_for(Index columns) const {
    const auto& [widest, wide, middle, narrow] = kernels_.strips;
    if (columns >= widest.width) return widest;
    return columns >= wide.width ? wide : columns > middle.width - narrow.width ? middle : narrow;
  }

  /// A strip of fewer columns than the kernel writes goes through a buffer.
  void run_narrow(const StripKernel<T>& kernel, const Strip<T>& strip, Index columns) const {
    constexpr Index max_width = panel_width;
    constexpr Index height = 8 * Index{tile_rows};
    std::array<T, height * max_width> sums;
    std::array<Index, height> sum_rows;
    Axis::strided(max_width).list({0, height}, sum_rows.data());

    std::array<T, max_width> bias{};
    if (strip.activation.bias != nullptr) std::copy_n(strip.activation.bias, columns, bias.data());

    Strip<T> wide = strip;
    wide.result = sums.data();
    wide.result_rows = sum_rows.data();
    // Rows of the result may overlap, so each is added to it in its turn.
    wide.accumulate = false;
    wide.activation = {strip.activation.bias == nullptr ? nullptr : bias.data(),
                       strip.activation.relu && !strip.accumulate};

    for (Index first = 0; first < strip.rows; first += height) {
      wide.rows = std::min(height, strip.rows - first);
      wide.left_rows = strip.left_rows + first;
      kernel.run(wide);
      for (Index i = 0; i < wide.rows; ++i)
        deliver(strip, &sums[i * max_width], columns, strip.result + strip.result_rows[first + i]);
    }
  }

  static void deliver(const Strip<T>& strip, const T* sums, Index count, T* result) {
    if (!strip.accumulate) {
      std::copy_n(sums, count, result);
      return;
    }
    using S = BaselineSimd<T>;
    Index i = 0;
    for (; i + S::lanes <= count; i += S::lanes) {
      typename S::Vector sum;
      load(sum, sums + i);
      store_add(result + i, sum);
    }
    for (; i < count; ++i) result[i] += sums[i];
    if (strip.activation.relu) std::for_each(result, result + count, [](T& sum) { rectify(sum); });
  }

  const KernelTable<T>& kernels_;
  const Product<T>& p_;
  Lookaheads lookaheads_;
  Range rows_;
  Range depths_;
  std::array<Index, max_rows> left_rows_;
  std::array<Index, max_rows> result_rows_;
  std::array<Index, max_depth> left_depths_;
};

/// On the calling thread alone.
template <class T>
[[gnu::noinline]] void multiply(const KernelTable<T>& kernels, const Product<T>& product) {
  Multiplication(kernels, product).run({0, product.items}, {0, product.rows}, {0, product.columns});
}

/// On the whole team, which shares out the items, or else the longer side of the result.
/// Rows of the result must not overlap.
template <class T>
[[gnu::noinline]] void multiply(Context<T>& context, const Product<T>& product) {
  const bool by_items = product.items > 1;
  const bool by_rows = product.rows > product.columns;
  const Index unit = by_items ? 1 : by_rows ? tile_rows : context.kernels.column_unit();
  std::array<Range, 3> whole{{{0, product.items}, {0, product.rows}, {0, product.columns}}};
  const int side = by_items ? 0 : by_rows ? 1 : 2;

  context.team.split(ceil_div(whole[side].end, unit), [&](Range units, int) {
    auto part = whole;
    part[side] = piece(units.begin * unit, units.size() * unit, whole[side].end);
    Multiplication(context.kernels, product).run(part[0], part[1], part[2]);
  });
}

}  // namespace dlpar::detail::cpu
