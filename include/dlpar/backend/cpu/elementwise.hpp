// Loops over independent elements, in a form that compilers vectorise at plain -O2.
#pragma once

#include <dlpar/backend/cpu/isa.hpp>
#include <dlpar/backend/cpu/kernels/simd.hpp>

namespace dlpar::detail::cpu {

template <class Function>
DLPAR_INLINE inline void visit_each(Range indices, const Function& function) {
  // At -O2 g++ vectorises only loops that need no remainder and no test for overlap.
  constexpr Index block = 32;
  const Function local = function;
  Index first = indices.begin;
  for (; first + block <= indices.end; first += block) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (Index i = 0; i < block; ++i) local(first + i);
  }
  for (; first < indices.end; ++first) local(first);
}

#ifdef __x86_64__
// Without FMA, which would round differently: replicas of a weight then get the same update on
// every x86 processor, whichever instruction set it uses.
template <class Function>
[[gnu::target("avx2"), gnu::flatten]] void visit_each_with_avx2(Range indices,
                                                                const Function& function) {
  visit_each(indices, function);
}
#endif

template <class Function>
void for_each([[maybe_unused]] Isa isa, Range indices, const Function& function) {
#ifdef __x86_64__
  if (isa != Isa::portable) return visit_each_with_avx2(indices, function);
#endif
  visit_each(indices, function);
}

}  // namespace dlpar::detail::cpu
