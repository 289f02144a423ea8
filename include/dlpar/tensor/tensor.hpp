#pragma once

#include <algorithm>
#include <concepts>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include <dlpar/core/random.hpp>
#include <dlpar/tensor/host_array.hpp>
#include <dlpar/tensor/view.hpp>

namespace dlpar {

/// A row-major array in host memory. Copies are deep; `view()` borrows.
template <class T>
  requires std::is_arithmetic_v<T>
class Tensor {
 public:
  using Element = T;

  Tensor() = default;

  /// All zeros.
  explicit Tensor(const Shape& shape) : shape_(shape), values_(shape.elements()) {}
  explicit Tensor(std::initializer_list<Index> sizes) : Tensor(Shape(sizes)) {}

  Tensor(const Shape& shape, std::initializer_list<T> values) : Tensor(shape) {
    if (std::ssize(values) != size()) {
      throw ShapeError(
          detail::text("Tensor: ", shape, " needs ", size(), " values, not ", values.size()));
    }
    std::copy(values.begin(), values.end(), begin());
  }

  /// A packed copy, converted to `T`.
  template <class U>
  explicit Tensor(const TensorView<U>& source) : Tensor(source.shape()) {
    source.for_each([next = begin()](U value) mutable { *next++ = static_cast<T>(value); });
  }

  /// Uniform in [-1, 1).
  static Tensor uniform(const Shape& shape, Random random)
    requires std::floating_point<T>
  {
    Tensor tensor(shape);
    for (Index i = 0; i < tensor.size(); ++i) tensor.data()[i] = 2 * random.uniform(i) - 1;
    return tensor;
  }

  Tensor(const Tensor& other) : Tensor(other.view()) {}
  Tensor(Tensor&& other) noexcept { swap(other); }
  Tensor& operator=(Tensor other) noexcept {
    swap(other);
    return *this;
  }
  ~Tensor() = default;

  const Shape& shape() const { return shape_; }
  Index size() const { return values_.size(); }

  T* data() { return values_.data(); }
  const T* data() const { return values_.data(); }
  T* begin() { return data(); }
  const T* begin() const { return data(); }
  T* end() { return data() + size(); }
  const T* end() const { return data() + size(); }

  TensorView<T> view() & { return {data(), shape_}; }
  TensorView<const T> view() const& { return {data(), shape_}; }
  void view() const&& = delete;

  /// One element, unchecked.
  T& operator()(std::integral auto... indices) { return data()[offset(indices...)]; }
  const T& operator()(std::integral auto... indices) const { return data()[offset(indices...)]; }

  friend bool operator==(const Tensor& a, const Tensor& b) {
    return a.shape_ == b.shape_ && std::equal(a.begin(), a.end(), b.begin());
  }

 private:
  Index offset(std::integral auto... indices) const {
    Index sum = 0;
    [[maybe_unused]] int axis = 0;
    ((sum = sum * shape_[axis++] + static_cast<Index>(indices)), ...);
    return sum;
  }

  void swap(Tensor& other) noexcept {
    std::swap(shape_, other.shape_);
    std::swap(values_, other.values_);
  }

  Shape shape_{0};
  detail::HostArray<T> values_;
};

}  // namespace dlpar
