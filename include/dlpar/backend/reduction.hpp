#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <optional>

#include <dlpar/backend/functors.hpp>
#include <dlpar/tensor/buffer.hpp>

namespace dlpar {

/// Borrows an associative and commutative function of two elements.
class Reduction {
 public:
  template <class T, std::invocable<T, T> Function>
  static Reduction of(const Function& combine) {
    constexpr bool is_sum =
        std::same_as<Function, std::plus<>> || std::same_as<Function, std::plus<T>>;
    Apply apply = &combine_all<T, Function>;
#ifdef __x86_64__
    if constexpr (is_sum && std::floating_point<T>) {
      if (__builtin_cpu_supports("avx2")) apply = &combine_all_with_avx2<T, Function>;
    }
#endif
    std::optional<Combine> kind;
    if (is_sum) kind = Combine::sum;
    if (std::same_as<Function, detail::MaxOrNan>) kind = Combine::max;
    return {static_cast<const void*>(&combine), apply, kind};
  }

  template <class T>
  static Reduction sum() {
    static constexpr std::plus<> plus;
    return of<T>(plus);
  }

  bool is_sum() const { return kind_ == Combine::sum; }
  /// If it is one that a device can do.
  std::optional<Combine> kind() const { return kind_; }

  /// result[i] = combine(left[i], right[i]). `result` may be either operand.
  /// On the host only; `Group::reduce` also works on a device.
  void operator()(const Buffer& result, const std::byte* left, const std::byte* right) const {
    result.require_host();
    apply_(combine_, result, left, right);
  }

 private:
  using Apply = void (*)(const void*, const Buffer&, const std::byte*, const std::byte*);

  Reduction(const void* combine, Apply apply, std::optional<Combine> kind)
      : combine_(combine), apply_(apply), kind_(kind) {}

  template <class T, class Function>
  static void combine_all(const void* erased, const Buffer& result, const std::byte* left_bytes,
                          const std::byte* right_bytes) {
    const Function& combine = *static_cast<const Function*>(erased);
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
  template <class T, class Function>
  [[gnu::target("avx2"), gnu::flatten]] static void combine_all_with_avx2(const void* erased,
                                                                          const Buffer& result,
                                                                          const std::byte* left,
                                                                          const std::byte* right) {
    combine_all<T, Function>(erased, result, left, right);
  }
#endif

  const void* combine_;
  Apply apply_;
  std::optional<Combine> kind_;
};

// The sums that add up gradients. A file that calls `all_reduce` itself would else have a copy of
// them, and in a Debug build the linker would give the library that slow one.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DLPAR_SUMS(kind, loop)                                                                 \
  kind void Reduction::loop<float, std::plus<>>(const void*, const Buffer&, const std::byte*,  \
                                                const std::byte*);                             \
  kind void Reduction::loop<double, std::plus<>>(const void*, const Buffer&, const std::byte*, \
                                                 const std::byte*)
// NOLINTEND(bugprone-macro-parentheses)

#ifdef DLPAR_COMPILED
DLPAR_SUMS(extern template, combine_all);
#ifdef __x86_64__
DLPAR_SUMS(extern template, combine_all_with_avx2);
#endif
#endif

}  // namespace dlpar
