// Which vector instructions the kernels use. The choice is made at run time, so a build without
// -march is as fast as one with it.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/error.hpp>

namespace dlpar {

enum class Isa : std::uint8_t { portable, neon, avx2, avx512 };

/// The spelling that `DLPAR_ISA` takes.
constexpr std::string_view name_of(Isa isa) {
  constexpr std::array<std::string_view, 4> names{"portable", "neon", "avx2", "avx512"};
  return names[static_cast<int>(isa)];
}

/// What this processor can run, slowest first.
inline std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::portable};
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers.
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    isas.push_back(Isa::avx2);
    if (__builtin_cpu_supports("avx512f")) isas.push_back(Isa::avx512);
  }
#elif defined(__aarch64__)
  isas.push_back(Isa::neon);
#endif
  return isas;
}

namespace detail {

/// The caller's choice, else that of `DLPAR_ISA`, else the fastest.
inline Isa choose_isa(std::optional<Isa> requested) {
  const std::vector<Isa> supported = supported_isas();
  const char* variable = std::getenv("DLPAR_ISA");
  if (!requested && (variable == nullptr || *variable == '\0')) return supported.back();

  const std::string_view wanted = requested ? name_of(*requested) : variable;
  std::string choices;
  for (const Isa isa : supported) {
    if (name_of(isa) == wanted) return isa;
    choices += text(choices.empty() ? "" : ", ", name_of(isa));
  }
  throw Error(text(requested ? "instruction set " : "DLPAR_ISA=", wanted,
                   " is not supported on this processor; choose from ", choices));
}

}  // namespace detail
}  // namespace dlpar
