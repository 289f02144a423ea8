#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include <dlpar/backend/cpu/context.hpp>
#include <dlpar/backend/cpu/kernels/targets.hpp>
#include <dlpar/core/error.hpp>
#include <dlpar/core/notice.hpp>

namespace dlpar::detail::cpu {

/// The caller's choice, else that of `DLPAR_ISA`, else the fastest.
inline Isa choose_isa(std::optional<Isa> requested) {
  const char* variable = std::getenv("DLPAR_ISA");
  const std::string_view wanted = requested             ? name_of(*requested)
                                  : variable == nullptr ? ""
                                                        : variable;
  Isa fastest = Isa::portable;
  std::string choices;
  for (const Isa isa : all_isas) {
    if (!is_supported(isa)) continue;
    if (name_of(isa) == wanted) return isa;
    fastest = isa;
    choices.append(choices.empty() ? "" : ", ").append(name_of(isa));
  }
  if (wanted.empty()) return fastest;
  throw Error(text(requested ? "instruction set " : "DLPAR_ISA=", wanted,
                   " is not supported on this processor; choose from ", choices));
}

template <class T, KernelScope Scope>
KernelTable<T> kernels_for([[maybe_unused]] Isa isa) {
  if constexpr (HasVectors<T>) {
#if defined(__x86_64__)
    // Image kernels wait for memory, and g++ 12 makes scalar code of some 512-bit comparisons.
    if (isa == Isa::avx512) return tuned_kernels<T, Scope, Avx512<T>, Avx2<T>>();
    if (isa == Isa::avx2) return tuned_kernels<T, Scope, Avx2<T>>();
#elif defined(__aarch64__)
    if (isa == Isa::neon) return tuned_kernels<T, Scope, Baseline<Simd<T, 16, 4>>>();
#endif
  }
  return portable_kernels<T, Scope>();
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
      kernels(kernels_for<T, KernelScope::products>(isa)) {
#if !defined(__OPTIMIZE__) && !defined(DLPAR_COMPILED)
  warn_of_unoptimised_kernels();
#endif
}

}  // namespace dlpar::detail::cpu
