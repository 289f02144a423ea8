#include "backend/cpu/kernel_sets.hpp"

#include <dlpar/backend/cpu/kernels/targets.hpp>

namespace dlpar::test {

detail::cpu::KernelTable<float> emulated_avx512_kernels() {
  using namespace detail::cpu;
  return tuned_kernels<float, KernelScope::all, Baseline<Simd<float, 64>>,
                       Baseline<Simd<float, 16>>>();
}

}  // namespace dlpar::test
