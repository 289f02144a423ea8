// The most arithmetic that one core can do: independent multiply-adds, all in registers.
#pragma once

#include <algorithm>

#include <dlpar/backend/cpu/isa.hpp>
#include <dlpar/backend/cpu/kernels/targets.hpp>

#include "timing.hpp"

struct MultiplyAdds {
  static constexpr int chains = 12;
  static constexpr int rounds = 1'000'000;
  float* result;

  template <class S>
  DLPAR_ALWAYS_INLINE void run() const {
    typename S::Vector sums[chains];
    DLPAR_UNROLL
    for (int i = 0; i < chains; ++i) {
      sums[i] = typename S::Vector{} + *result * static_cast<float>(i);
    }
    for (int round = 0; round < rounds; ++round) {
      DLPAR_UNROLL
      for (auto& sum : sums) sum = sum * 0.999F + 0.001F;
    }
    DLPAR_UNROLL
    for (int i = 1; i < chains; ++i) sums[0] += sums[i];
    for (int lane = 0; lane < S::lanes; ++lane) *result += sums[0][lane];
  }
};

template <class Target>
double flops_per_second() {
  float result = 1;
  // Through a volatile pointer, so that the compiler cannot drop the work.
  void (*volatile kernel)(const MultiplyAdds&) = &Target::template compiled<MultiplyAdds>;
  const double seconds = median_seconds(15, [&] { kernel({&result}); });
  return 2.0 * Target::lanes * MultiplyAdds::chains * MultiplyAdds::rounds / seconds;
}

inline double peak_flops_per_second([[maybe_unused]] dlpar::Isa isa) {
  using namespace dlpar::detail::cpu;
#ifdef __x86_64__
  if (isa == dlpar::Isa::avx512) return flops_per_second<Avx512<float>>();
  if (isa == dlpar::Isa::avx2) return flops_per_second<Avx2<float>>();
#endif
  return flops_per_second<Baseline<Simd<float, 16>>>();
}
