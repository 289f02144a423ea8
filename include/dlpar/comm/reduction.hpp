#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>

#include <dlpar/comm/buffer.hpp>

namespace dlpar {

/// Borrows an associative and commutative function of two elements.
class Reduction {
 public:
  template <class T, std::invocable<T, T> Combine>
  static Reduction of(const Combine& combine) {
    constexpr bool is_sum =
        std::same_as<Combine, std::plus<>> || std::same_as<Combine, std::plus<T>>;
    Apply apply = &combine_all<T, Combine>;
#ifdef __x86_64__
    if constexpr (is_sum && std::floating_point<T>) {
      if (__builtin_cpu_supports("avx2")) apply = &combine_all_with_avx2<T, Combine>;
    }
#endif
    return {static_cast<const void*>(&combine), apply, is_sum};
  }

  template <class T>
  static Reduction sum() {
    static constexpr std::plus<> plus;
    return of<T>(plus);
  }

  bool is_sum() const { return is_sum_; }

  /// result[i] = combine(left[i], right[i]). `result` may be either operand.
  void operator()(const Buffer& result, const std::byte* left, const std::byte* right) const {
    apply_(combine_, result, left, right);
  }

 private:
  using Apply = void (*)(const void*, const Buffer&, const std::byte*, const std::byte*);

  Reduction(const void* combine, Apply apply, bool is_sum)
      : combine_(combine), apply_(apply), is_sum_(is_sum) {}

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
#pragma GCC unroll 16
      for (Index i = 0; i < block; ++i) {
        values[i] = static_cast<T>(combine(left[first + i], right[first + i]));
      }
#pragma GCC unroll 16
      for (Index i = 0; i < block; ++i) out[first + i] = values[i];
    }
    for (; first < count; ++first) out[first] = static_cast<T>(combine(left[first], right[first]));
  }

#ifdef __x86_64__
  template <class T, class Combine>
  [[gnu::target("avx2"), gnu::flatten]] static void combine_all_with_avx2(const void* erased,
                                                                          const Buffer& result,
                                                                          const std::byte* left,
                                                                          const std::byte* right) {
    combine_all<T, Combine>(erased, result, left, right);
  }
#endif

  const void* combine_;
  Apply apply_;
  bool is_sum_;
};

}  // namespace dlpar
