// The CPU kernels for one scalar. Each has a source of its own, so that they compile side by side.
#pragma once

#include <dlpar/backend/cpu/context_impl.hpp>
#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/backend/cpu/gemm_impl.hpp>
#include <dlpar/backend/cpu/operations_impl.hpp>
#include <dlpar/backend/cpu/transpose_impl.hpp>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DLPAR_KERNELS(T)                                                                          \
  template KernelTable<T> kernels_for(Isa);                                                       \
  template struct Context<T>;                                                                     \
  template class Opaque<Convolution, Cpu<T>, ConvProblem, Weights<Cpu<T>>>;                       \
  template class Opaque<Linear, Cpu<T>, LinearProblem, Weights<Cpu<T>>>;                          \
  template class Opaque<TokenLinear, Cpu<T>, LinearProblem, Weights<Cpu<T>>>;                     \
  template class Opaque<Pooling, Cpu<T>, PoolProblem>;                                            \
  template void gemm(Context<T>&, TensorView<const T>, TensorView<const T>, TensorView<T>, T, T); \
  template void transpose(Index, Index, const T*, Index, T*, Index)
// NOLINTEND(bugprone-macro-parentheses)
