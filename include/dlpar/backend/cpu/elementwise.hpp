// Loops over independent elements, in a form that compilers vectorise at plain -O2.
#pragma once

#include <dlpar/backend/cells.hpp>
#include <dlpar/backend/cpu/isa.hpp>
#include <dlpar/backend/cpu/kernels/simd.hpp>

#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

namespace dlpar::detail::cpu {

/// A function says so to get fused multiply-adds and the widest vectors, for a longer build.
template <class Function>
concept ComputeBound = requires { requires Function::is_compute_bound; };

/// Visits as many whole blocks as `indices` holds, and returns the first index that is left.
template <Index Block, class Function>
DLPAR_ALWAYS_INLINE inline Index visit_blocks(Range indices, const Function& function) {
  // At -O2 g++ vectorises only loops that need no remainder and no test for overlap.
  Index first = indices.begin;
  for (; first + Block <= indices.end; first += Block) {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety) unroll(disable)
#else
#pragma GCC ivdep
#endif
    for (Index i = 0; i < Block; ++i) function(first + i);
  }
  return first;
}

/// Channels often come in eights.
template <bool IsWide = false, class Function>
DLPAR_ALWAYS_INLINE inline void visit_each(Range indices, const Function& function) {
  if constexpr (IsWide) indices.begin = visit_blocks<16>(indices, function);
  for (Index i = visit_blocks<8>(indices, function); i < indices.end; ++i) function(i);
}

/// A function whose time goes on reading arrays in the order of its cells names them as `streams`.
template <class Function>
DLPAR_ALWAYS_INLINE inline void fetch_streams_past(Range cells, const Function& function) {
  if constexpr (requires { function.streams(); }) {
    constexpr Index line = 64 / sizeof(*function.streams()[0]);
    for (Index cell = (cells.begin + line - 1) & -line; cell < cells.end; cell += line) {
      DLPAR_UNROLL
      for (const auto* stream : function.streams()) fetch_ahead_of(stream + cell);
    }
  }
}

inline constexpr Index element_block = 32;

template <class Function>
struct EachElement {
  static constexpr bool is_compute_bound = ComputeBound<Function>;
  Function function;

  DLPAR_ALWAYS_INLINE void operator()(Range indices) const {
    Index i = indices.begin;
    for (; i + element_block <= indices.end; i += element_block) {
      fetch_streams_past({i, i + element_block}, function);
      visit_blocks<element_block>({0, element_block},
                                  [&](Index j) DLPAR_ALWAYS_INLINE { function(i + j); });
    }
    for (; i < indices.end; ++i) function(i);
  }
};

/// Over some rows, which are counted through all matrices.
template <class Function>
struct EachCell {
  static constexpr bool is_compute_bound = ComputeBound<Function>;
  Stack stack;
  Function function;

  DLPAR_ALWAYS_INLINE void operator()(Range rows) const {
    if (rows.empty()) return;
    Index matrix = rows.begin / stack.rows;
    for (Index all = rows.begin, row = all % stack.rows; all < rows.end; ++all) {
      fetch_streams_past({all * stack.columns, (all + 1) * stack.columns}, function);
      visit_each<is_compute_bound>({0, stack.columns}, [&](Index column) DLPAR_ALWAYS_INLINE {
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

template <class Loop>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_fma(Range range, const Loop& loop) {
  const Loop local = loop;
  local(range);
}

template <class Loop>
[[gnu::target("avx512f,avx512dq,avx512vl,avx2,fma"), gnu::flatten]] void run_with_avx512(
    Range range, const Loop& loop) {
  const Loop local = loop;
  local(range);
}
#endif

template <class Loop>
void run_loop([[maybe_unused]] Isa isa, Range range, const Loop& loop) {
#ifdef __x86_64__
  if constexpr (ComputeBound<Loop>) {
    if (isa == Isa::avx512) return run_with_avx512(range, loop);
    if (isa == Isa::avx2) return run_with_fma(range, loop);
  } else {
    if (isa != Isa::portable) return run_with_avx2(range, loop);
  }
#endif
  const Loop local = loop;
  local(range);
}

}  // namespace dlpar::detail::cpu

#ifdef __clang__
#pragma clang diagnostic pop
#endif
