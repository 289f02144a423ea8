// Loops over independent elements, in a form that compilers vectorise at plain -O2.
#pragma once

#include <dlpar/backend/cells.hpp>
#include <dlpar/backend/cpu/isa.hpp>
#include <dlpar/backend/cpu/kernels/simd.hpp>

namespace dlpar::detail::cpu {

/// Visits as many whole blocks as `indices` holds, and returns the first index that is left.
template <Index Block, class Function>
DLPAR_ALWAYS_INLINE inline Index visit_blocks(Range indices, const Function& function) {
  // At -O2 g++ vectorises only loops that need no remainder and no test for overlap.
  Index first = indices.begin;
  for (; first + Block <= indices.end; first += Block) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (Index i = 0; i < Block; ++i) function(first + i);
  }
  return first;
}

template <Index Block, class Function>
DLPAR_ALWAYS_INLINE inline void visit_each(Range indices, const Function& function) {
  for (Index i = visit_blocks<Block>(indices, function); i < indices.end; ++i) function(i);
}

template <class Function>
struct EachBlock {
  static constexpr Index block = 32;
  Function function;

  DLPAR_ALWAYS_INLINE void operator()(Range indices) const {
    visit_blocks<block>(indices, function);
  }
};

/// Over some rows, which are counted through all matrices.
template <class Function>
struct EachCell {
  Stack stack;
  Function function;

  DLPAR_ALWAYS_INLINE void operator()(Range rows) const {
    if (rows.empty()) return;
    Index matrix = rows.begin / stack.rows;
    for (Index all = rows.begin, row = all % stack.rows; all < rows.end; ++all) {
      visit_each<16>({0, stack.columns}, [&](Index column) {
        function(Cell{matrix, row, column, all * stack.columns + column});
      });
      if (++row < stack.rows) continue;
      row = 0;
      ++matrix;
    }
  }
};

// The loop is copied, so that the compiler knows that no store changes it.
#ifdef __x86_64__
// Without FMA, which would round differently: replicas of a weight then get the same update on
// every x86 processor, whichever instruction set it uses.
template <class Loop>
[[gnu::target("avx2"), gnu::flatten]] void run_with_avx2(Range range, const Loop& loop) {
  const Loop local = loop;
  local(range);
}
#endif

template <class Loop>
void run_loop([[maybe_unused]] Isa isa, Range range, const Loop& loop) {
#ifdef __x86_64__
  if (isa != Isa::portable) return run_with_avx2(range, loop);
#endif
  const Loop local = loop;
  local(range);
}

template <class Function>
void for_each(Isa isa, Range indices, const Function& function) {
  run_loop(isa, indices, EachBlock<Function>{function});
  // What is left takes no vectors, so one loop serves every instruction set.
  const Function local = function;
  const Index left_over = indices.size() % EachBlock<Function>::block;
  for (Index i = indices.end - left_over; i < indices.end; ++i) local(i);
}

}  // namespace dlpar::detail::cpu
