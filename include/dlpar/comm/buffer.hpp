// Buffers and reductions without their element type, so that a policy is compiled only once.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <iterator>
#include <type_traits>

#include <dlpar/tensor/view.hpp>

namespace dlpar {

/// Writable numbers without gaps: a span, a vector, an array, a `Tensor` or a contiguous view.
template <class R>
concept Numbers = requires(R& values) {
  std::size(values);
  requires std::is_arithmetic_v<std::remove_pointer_t<decltype(std::data(values))>>;
  requires !std::is_const_v<std::remove_pointer_t<decltype(std::data(values))>>;
  requires TensorLike<R> || std::contiguous_iterator<decltype(std::begin(values))>;
};

template <Numbers R>
using NumberOf = std::remove_pointer_t<decltype(std::data(std::declval<R&>()))>;

struct Buffer {
  std::byte* data = nullptr;
  Index count = 0;
  Index element_size = 1;

  template <Numbers R>
  static Buffer of(R&& values) {
    if constexpr (requires { values.contiguous(); }) {
      if (!values.contiguous()) throw ShapeError("a collective needs a view without gaps");
    }
    return {reinterpret_cast<std::byte*>(std::data(values)), static_cast<Index>(std::size(values)),
            sizeof(NumberOf<R>)};
  }

  Index bytes() const { return count * element_size; }
  Buffer operator[](Range elements) const {
    return {data + elements.begin * element_size, elements.size(), element_size};
  }
};

/// Borrows an associative and commutative function of two elements.
class Reduction {
 public:
  template <class T, std::invocable<T, T> Combine>
  static Reduction of(const Combine& combine) {
    return {static_cast<const void*>(&combine), &combine_all<T, Combine>};
  }

  /// result[i] = combine(left[i], right[i]). `result` may be either operand.
  void operator()(const Buffer& result, const std::byte* left, const std::byte* right) const {
    apply_(combine_, result, left, right);
  }

 private:
  using Apply = void (*)(const void*, const Buffer&, const std::byte*, const std::byte*);

  Reduction(const void* combine, Apply apply) : combine_(combine), apply_(apply) {}

  template <class T, class Combine>
  static void combine_all(const void* erased, const Buffer& result, const std::byte* left_bytes,
                          const std::byte* right_bytes) {
    const Combine& combine = *static_cast<const Combine*>(erased);
    T* const out = reinterpret_cast<T*>(result.data);
    const T* const left = reinterpret_cast<const T*>(left_bytes);
    const T* const right = reinterpret_cast<const T*>(right_bytes);
    const Index count = result.count;
    // Through a block of fixed size, which -O2 vectorises although the arrays may coincide.
    constexpr Index block = 16;
    Index first = 0;
    for (; first + block <= count; first += block) {
      std::array<T, block> values;
      for (Index i = 0; i < block; ++i) {
        values[i] = static_cast<T>(combine(left[first + i], right[first + i]));
      }
      std::copy(values.begin(), values.end(), out + first);
    }
    for (; first < count; ++first) out[first] = static_cast<T>(combine(left[first], right[first]));
  }

  const void* combine_;
  Apply apply_;
};

}  // namespace dlpar
