// Small function objects for a back end's `for_each` and `reduce_rows`. `Span` is its span type.
#pragma once

#include <concepts>
#include <cstdint>

#include <dlpar/core/host_device.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar {

/// The reductions that every back end can do between workers.
enum class Combine : std::uint8_t { sum, max };

namespace detail {

/// As a function's `Arrays`, it names spans that the function touches only at its index, and it
/// says that the index serves nothing else. A GPU then loads and stores several elements at once.
/// It stores the spans that are not const, in this order.
template <auto... Members>
struct ArraysOf {};

struct Sum {
  template <class T>
  DLPAR_HOST_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

/// Unlike `std::max`, it gives NaN whichever operand that is.
struct MaxOrNan {
  template <class T>
  DLPAR_HOST_DEVICE T operator()(T a, T b) const {
    return ((a < b) | (b != b)) ? b : a;  // Without a branch, so that loops are vectorised.
  }
};

template <class Span>
struct Fill {
  Span values;
  typename Span::value_type value = 0;
  using Arrays = ArraysOf<&Fill::values>;

  DLPAR_HOST_DEVICE void operator()(Index i) const { values[i] = value; }
};

template <class Span>
struct ScaleBy {
  Span values;
  typename Span::value_type factor;
  using Arrays = ArraysOf<&ScaleBy::values>;
  DLPAR_HOST_DEVICE void operator()(Index i) const { values[i] *= factor; }
};

/// By a factor that is new in each step, such as that of clipping.
template <class Span>
struct Rescale : ScaleBy<Span> {
  static constexpr bool changes_each_step = true;
};

template <class Span, class ConstSpan>
struct AddTo {
  Span values;
  ConstSpan more;
  using Arrays = ArraysOf<&AddTo::values, &AddTo::more>;

  DLPAR_HOST_DEVICE void operator()(Index i) const { values[i] += more[i]; }
};

/// An element of a matrix with these strides.
template <class Span>
struct Entry {
  Span values;
  Index row_stride;
  Index column_stride = 1;

  DLPAR_HOST_DEVICE typename Span::value_type operator()(Index row, Index column) const {
    return values[row * row_stride + column * column_stride];
  }
};

}  // namespace detail
}  // namespace dlpar
