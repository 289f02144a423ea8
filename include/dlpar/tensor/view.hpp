#pragma once

#include <array>
#include <concepts>
#include <type_traits>
#include <utility>

#include <dlpar/core/error.hpp>
#include <dlpar/core/shape.hpp>

namespace dlpar {

/// The distance, in elements, between neighbours along each axis.
using Strides = std::array<Index, Shape::max_rank>;

/// Borrowed host memory with a shape and any strides. `T` is const for a read-only view.
template <class T>
class TensorView {
 public:
  using Element = std::remove_const_t<T>;

  TensorView(T* data, const Shape& shape, const Strides& strides)
      : data_(data), shape_(shape), strides_(strides) {}

  /// Row-major: the last index runs fastest.
  TensorView(T* data, const Shape& shape) : data_(data), shape_(shape) {
    Index stride = 1;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      strides_[axis] = std::exchange(stride, stride * shape[axis]);
    }
  }

  /// Column-major: the first index runs fastest.
  static TensorView column_major(T* data, const Shape& shape) {
    Strides strides{};
    Index stride = 1;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      strides[axis] = std::exchange(stride, stride * shape[axis]);
    }
    return {data, shape, strides};
  }

  template <std::same_as<const T> U>
    requires(!std::is_const_v<T>)
  operator TensorView<U>() const {
    return {data_, shape_, strides_};
  }

  TensorView view() const { return *this; }
  T* data() const { return data_; }
  const Shape& shape() const { return shape_; }
  Index stride(int axis) const { return strides_[axis]; }
  Index size() const { return shape_.elements(); }

  /// Whether the elements lie row-major, without gaps.
  bool contiguous() const {
    const TensorView packed(data_, shape_);
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      if (shape_[axis] > 1 && stride(axis) != packed.stride(axis)) return size() == 0;
    }
    return true;
  }

  /// One element, unchecked.
  T& operator()(std::integral auto... indices) const {
    Index offset = 0;
    [[maybe_unused]] int axis = 0;
    ((offset += static_cast<Index>(indices) * strides_[axis++]), ...);
    return data_[offset];
  }

  /// Item `index` along the first axis.
  TensorView operator[](Index index) const {
    const TensorView item = slice(0, {index, index + 1});
    Strides strides{};
    std::copy(strides_.begin() + 1, strides_.end(), strides.begin());
    return {item.data_, shape_.without_first(), strides};
  }

  TensorView slice(int axis, Range range) const {
    require_axis("slice", axis);
    if (range.begin < 0 || range.begin > range.end || range.end > shape_[axis]) {
      throw ShapeError(detail::text("slice: [", range.begin, ", ", range.end, ") is outside axis ",
                                    axis, " of ", shape_));
    }
    T* first = range.empty() || size() == 0 ? data_ : data_ + range.begin * stride(axis);
    return {first, shape_.with(axis, range.size()), strides_};
  }

  TensorView transpose(int first = 0, int second = 1) const {
    require_axis("transpose", first);
    require_axis("transpose", second);
    Strides strides = strides_;
    std::swap(strides[first], strides[second]);
    return {data_, shape_.with(first, 1).with(second, shape_[first]).with(first, shape_[second]),
            strides};
  }

  TensorView reshape(const Shape& shape) const {
    if (shape.elements() != size()) {
      throw ShapeError(detail::text("reshape: ", shape_, " cannot become ", shape));
    }
    if (!contiguous()) throw ShapeError("reshape: the view has gaps; copy it to a Tensor first");
    return {data_, shape};
  }

  /// Calls `visit` on every element, in row-major order.
  template <std::invocable<T&> Visit>
  void for_each(Visit visit) const {
    if (contiguous()) {
      for (Index i = 0, count = size(); i < count; ++i) visit(data_[i]);
    } else {
      walk(data_, 0, visit);
    }
  }

 private:
  void require_axis(const char* operation, int axis) const {
    if (axis < 0 || axis >= shape_.rank()) {
      throw ShapeError(detail::text(operation, ": ", shape_, " has no axis ", axis));
    }
  }

  template <class Visit>
  void walk(T* first, int axis, Visit& visit) const {
    const bool innermost = axis + 1 == shape_.rank();
    for (Index i = 0; i < shape_[axis]; ++i) {
      if (innermost) {
        visit(first[i * stride(axis)]);
      } else {
        walk(first + i * stride(axis), axis + 1, visit);
      }
    }
  }

  T* data_;
  Shape shape_;
  Strides strides_{};
};

/// A `Tensor` or a `TensorView`.
template <class X>
concept TensorLike = requires(X& x) {
  { x.view() } -> std::convertible_to<TensorView<const typename std::remove_cvref_t<X>::Element>>;
};

template <TensorLike X>
using ElementOf = typename std::remove_cvref_t<X>::Element;

/// One whose memory outlives the expression: anything but a temporary `Tensor`.
template <class X>
concept Borrowable = TensorLike<X> && requires(X&& x) { std::forward<X>(x).view(); };

/// A `Tensor<T>` or a view of `T`.
template <class X, class T>
concept TensorOf = TensorLike<X> && std::same_as<ElementOf<X>, T>;

}  // namespace dlpar
