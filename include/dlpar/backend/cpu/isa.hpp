// Which vector instructions the kernels use. The choice is made at run time, so a build without
// -march is as fast as one with it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace dlpar {

enum class Isa : std::uint8_t { portable, neon, avx2, avx512 };

/// The spelling that `DLPAR_ISA` takes.
constexpr std::string_view name_of(Isa isa) {
  constexpr std::array<std::string_view, 4> names{"portable", "neon", "avx2", "avx512"};
  return names[static_cast<int>(isa)];
}

namespace detail {

/// Slowest first.
inline constexpr Isa all_isas[] = {Isa::portable, Isa::neon, Isa::avx2, Isa::avx512};

inline bool is_supported(Isa isa) {
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers.
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == Isa::avx2) return avx2;
  if (isa == Isa::avx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
  }
#elif defined(__aarch64__)
  if (isa == Isa::neon) return true;
#endif
  return isa == Isa::portable;
}

}  // namespace detail

/// What this processor can run, slowest first.
inline std::vector<Isa> supported_isas() {
  Isa isas[std::size(detail::all_isas)] = {};
  Isa* end = isas;
  for (const Isa isa : detail::all_isas) {
    if (detail::is_supported(isa)) *end++ = isa;
  }
  return {isas, end};
}

}  // namespace dlpar
