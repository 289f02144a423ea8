// Between a parameter's logical rows and the block of it that one worker stores.
#pragma once

#include <dlpar/backend/backend.hpp>
#include <dlpar/core/random.hpp>

namespace dlpar::detail {

/// Runs over some rows of the block, and calls `visit(index among the elements of those whole rows,
/// index in the array)` for each element that the array holds.
template <class Layout, class Visit>
struct EachStored {
  Visit visit;
  Layout layout;
  Index first_row;  ///< Within the block.
  Index width;      ///< Of a whole row.
  Range columns;    ///< Of the block.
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
struct PackElement {
  ConstValues<B> rows;
  Values<B> array;
  DLPAR_HOST_DEVICE void operator()(Index element, Index offset) const {
    array[offset] = rows[element];
  }
};

template <Backend B>
struct UnpackElement {
  ConstValues<B> array;
  Values<B> rows;
  DLPAR_HOST_DEVICE void operator()(Index element, Index offset) const {
    rows[element] = array[offset];
  }
};

/// Uniform within `bound` of `centre`, keyed by the element's place in the whole parameter.
template <Backend B>
struct DrawElement {
  Values<B> array;
  Random random;
  Index first;
  typename B::Scalar centre;
  typename B::Scalar bound;
  DLPAR_HOST_DEVICE void operator()(Index element, Index offset) const {
    array[offset] = centre + bound * (2 * random.uniform(first + element) - 1);
  }
};

/// Likewise, normal about `centre`.
template <Backend B>
struct DrawNormalElement {
  Values<B> array;
  Random random;
  Index first;
  double centre;
  double deviation;
  DLPAR_HOST_DEVICE void operator()(Index element, Index offset) const {
    array[offset] =
        static_cast<typename B::Scalar>(centre + deviation * random.normal(first + element));
  }
};

}  // namespace dlpar::detail
