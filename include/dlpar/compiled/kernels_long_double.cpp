#include <dlpar/backend/cpu/context_impl.hpp>
#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/backend/cpu/gemm_impl.hpp>
#include <dlpar/backend/cpu/operations_impl.hpp>
#include <dlpar/backend/cpu/transpose_impl.hpp>

namespace dlpar::detail::cpu {

using T = long double;

template KernelTable<T> kernels_for(Isa);
template struct Context<T>;
template class Opaque<Convolution, Cpu<T>, ConvProblem, Weights<Cpu<T>>>;
template class Opaque<Linear, Cpu<T>, LinearProblem, Weights<Cpu<T>>>;
template class Opaque<Pooling, Cpu<T>, PoolProblem>;
template void gemm(Context<T>&, TensorView<const T>, TensorView<const T>, TensorView<T>, T, T);
template void transpose(Index, Index, const T*, Index, T*, Index);

}  // namespace dlpar::detail::cpu
