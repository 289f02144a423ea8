#pragma once

#include <array>
#include <initializer_list>
#include <limits>
#include <ostream>
#include <span>

#include <dlpar/core/error.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar {

/// The sizes of a tensor, outermost first. `Shape{}` is a scalar.
class Shape {
 public:
  static constexpr int max_rank = 8;
  /// Leaves room to count bytes and padding without overflow.
  static constexpr Index max_elements = std::numeric_limits<Index>::max() / 1024;

  constexpr Shape() = default;
  constexpr Shape(std::initializer_list<Index> sizes)
      : Shape(std::span(sizes.begin(), sizes.size())) {}
  constexpr explicit Shape(std::span<const Index> sizes) {
    if (sizes.size() > max_rank) throw ShapeError("a shape has at most 8 dimensions");
    Index product = 1;
    for (const Index size : sizes) {
      if (size < 0) throw ShapeError("a size is negative");
      if (size > max_elements / product) throw ShapeError("a shape has too many elements");
      product *= std::max<Index>(size, 1);
      sizes_[rank_++] = size;
    }
  }

  constexpr int rank() const { return rank_; }
  constexpr Index operator[](int axis) const { return sizes_[axis]; }
  constexpr const Index* begin() const { return sizes_.data(); }
  constexpr const Index* end() const { return sizes_.data() + rank_; }

  constexpr Index elements() const {
    Index product = 1;
    for (const Index size : *this) product *= size;
    return product;
  }

  /// This shape with `size` along `axis`.
  constexpr Shape with(int axis, Index size) const {
    auto sizes = sizes_;
    sizes[axis] = size;
    return Shape(std::span(sizes).first(rank_));
  }

  /// The shape of one item of a batch.
  constexpr Shape without_first() const {
    if (rank_ == 0) throw ShapeError("a scalar has no first dimension");
    return Shape(std::span(begin() + 1, end()));
  }

  /// The shape of a batch of `count` such items.
  constexpr Shape batched(Index count) const {
    std::array<Index, max_rank + 1> sizes{count};
    std::copy(begin(), end(), sizes.begin() + 1);
    return Shape(std::span(sizes).first(rank_ + 1));
  }

  constexpr bool operator==(const Shape&) const = default;

  friend std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    out << '[';
    for (int axis = 0; axis < shape.rank(); ++axis) out << (axis > 0 ? ", " : "") << shape[axis];
    return out << ']';
  }

 private:
  std::array<Index, max_rank> sizes_{};
  int rank_ = 0;
};

}  // namespace dlpar
