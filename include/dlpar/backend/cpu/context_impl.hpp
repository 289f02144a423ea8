#pragma once

#include <concepts>

#include <dlpar/backend/cpu/context.hpp>
#include <dlpar/backend/cpu/kernels/targets.hpp>
#include <dlpar/core/notice.hpp>

namespace dlpar::detail::cpu {

template <class T>
KernelTable<T> kernels_for([[maybe_unused]] Isa isa) {
  if constexpr (std::same_as<T, float> || std::same_as<T, double>) {
#if defined(__x86_64__)
    // Image kernels wait for memory, and g++ 12 makes scalar code of some 512-bit comparisons.
    if (isa == Isa::avx512) return tuned_kernels<T, Avx512<T>, Avx2<T>>();
    if (isa == Isa::avx2) return tuned_kernels<T, Avx2<T>>();
#elif defined(__aarch64__)
    if (isa == Isa::neon) return tuned_kernels<T, Baseline<Simd<T, 16, 4>>>();
#endif
    return portable_kernels<T, Simd<T, 16>>();
  } else {
    return portable_kernels<T, NoSimd<T>>();
  }
}

inline void warn_of_unoptimised_kernels() {
  [[maybe_unused]] static const bool told = [] {
    tell_user(
        "dlpar: this build is not optimised, so it will run many times slower. Compile with -O2, "
        "or link dlpar::compiled, which is always optimised.");
    return true;
  }();
}

template <class T>
Context<T>::Context(const CpuOptions& options)
    : team(options.threads),
      isa(choose_isa(options.isa)),
      convolution(options.convolution),
      kernels(kernels_for<T>(isa)) {
#if !defined(__OPTIMIZE__) && !defined(DLPAR_COMPILED)
  warn_of_unoptimised_kernels();
#endif
}

}  // namespace dlpar::detail::cpu
