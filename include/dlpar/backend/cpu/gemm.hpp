// C = alpha A B + beta C, on tensors and views of any strides.
#pragma once

#include <concepts>

#include <dlpar/backend/cpu/context.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {

struct GemmOptions {
  double alpha = 1;
  double beta = 0;  ///< With 0, whatever C held is ignored, even NaN.
  CpuOptions backend = {};
};

namespace detail::cpu {

template <class T>
void gemm(Context<T>& context, TensorView<const T> a, TensorView<const T> b, TensorView<T> c,
          T alpha, T beta);

inline Shape product_shape(const Shape& a, const Shape& b) {
  if (a.rank() != 2 || b.rank() != 2 || a[1] != b[0]) {
    throw ShapeError(text("gemm: cannot multiply ", a, " by ", b));
  }
  return {a[0], b[1]};
}

}  // namespace detail::cpu

/// `c` must not overlap `a` or `b`. To transpose an operand, pass `x.view().transpose()`.
template <TensorLike A, TensorOf<ElementOf<A>> B, TensorOf<ElementOf<A>> C>
  requires std::floating_point<ElementOf<A>>
void gemm(const A& a, const B& b, C&& c, const GemmOptions& options = {}) {
  using T = ElementOf<A>;
  const Shape shape = detail::cpu::product_shape(a.shape(), b.shape());
  if (c.shape() != shape) {
    throw ShapeError(detail::text("gemm: the product is ", shape, ", but C is ", c.shape()));
  }
  if (c.size() > 0 && (c.data() == a.data() || c.data() == b.data())) {
    throw Error("gemm: C must not be one of the factors");
  }
  detail::cpu::Context<T> context(options.backend);
  detail::cpu::gemm<T>(context, a.view(), b.view(), c.view(), static_cast<T>(options.alpha),
                       static_cast<T>(options.beta));
}

/// A B, as a new tensor.
template <TensorLike A, TensorOf<ElementOf<A>> B>
  requires std::floating_point<ElementOf<A>>
Tensor<ElementOf<A>> gemm(const A& a, const B& b) {
  Tensor<ElementOf<A>> c(detail::cpu::product_shape(a.shape(), b.shape()));
  gemm(a, b, c);
  return c;
}

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/backend/cpu/gemm_impl.hpp>
#endif
