// Between a parameter's logical rows and the shard of it that one worker stores.
#pragma once

#include <dlpar/backend/any_backend.hpp>

namespace dlpar::detail {

/// Runs over some rows of the shard, and calls `visit(index among the elements of those whole rows,
/// index in the array)` for each element that the array holds.
template <class Layout, class Visit>
struct EachStored {
  Visit visit;
  Layout layout;
  Index first_row;  ///< Within the shard.
  Index width;      ///< Of a whole row.
  Range columns;    ///< Of the shard.
  Range held;       ///< Offsets in the layout.

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / columns.size();
    const Index column = i % columns.size();
    const Index offset = layout.offset(first_row + row, column);
    if (offset < held.begin || offset >= held.end) return;
    visit(row * width + columns.begin + column, offset - held.begin);
  }
};

template <Backend B>
struct MoveElement {
  Values<B> rows;
  Values<B> array;
  bool packs;
  DLPAR_HOST_DEVICE void operator()(Index element, Index offset) const {
    if (packs) {
      array[offset] = rows[element];
    } else {
      rows[element] = array[offset];
    }
  }
};

template <Backend B>
struct DrawElement {
  using T = typename B::Scalar;

  Values<B> array;
  FirstWeights how;
  DLPAR_HOST_DEVICE void operator()(Index element, Index offset) const {
    const Index place = how.first + element;
    array[offset] = how.is_normal
                        ? static_cast<T>(how.centre + how.spread * how.random.normal(place))
                        : static_cast<T>(how.centre) +
                              static_cast<T>(how.spread) * (2 * how.random.uniform(place) - 1);
  }
};

}  // namespace dlpar::detail
