// Makes the work of a launch from a function of an index or of a cell. Threads count in 32 bits,
// and take whole packs where the function names its arrays.
#pragma once

#include <cstdint>
#include <type_traits>

#include <dlpar/backend/cells.hpp>
#include <dlpar/backend/cuda/divisor.hpp>
#include <dlpar/backend/cuda/packs.hpp>
#include <dlpar/backend/functors.hpp>

namespace dlpar::detail::gpu {

/// What a launch's elements are to its function. `index` stands for the place in its arrays.
struct Indices {
  Index first;

  DLPAR_HOST_DEVICE static Index at(unsigned /*element*/, Index index) { return index; }
};

struct Cells {
  Index first;
  unsigned first_row;  ///< Counted through all matrices.
  Divisor rows;
  Divisor columns;

  DLPAR_HOST_DEVICE Cell at(unsigned element, Index index) const {
    const Division in_row = columns.divide(element);
    const Division in_matrix = rows.divide(first_row + in_row.quotient);
    return {in_matrix.quotient, in_matrix.remainder, in_row.remainder, index};
  }
};

/// A pack of one of a function's arrays, in registers. An empty array stays so.
template <class Function, auto Member>
struct HeldPack {
  using Span = std::remove_cvref_t<decltype(std::declval<Function>().*Member)>;
  using Own = Pack<typename Span::value_type>;

  DLPAR_HOST_DEVICE static bool is_aligned(const Function& function, Index first) {
    const Span& all = function.*Member;
    return all.empty() || reinterpret_cast<std::uintptr_t>(all.data() + first) % alignof(Own) == 0;
  }
  /// The compiler drops the load if the function only writes.
  DLPAR_HOST_DEVICE void load(Function& function, Index first) {
    Span& all = function.*Member;
    if (!all.empty()) pack = Own::at(all.data() + first);
    all = Span(pack.lanes, all.size());
  }
  DLPAR_HOST_DEVICE void store([[maybe_unused]] const Function& function,
                               [[maybe_unused]] Index first) const {
    if constexpr (!std::is_const_v<std::remove_pointer_t<decltype(Span().data())>>) {
      if (!(function.*Member).empty()) pack.store((function.*Member).data() + first);
    }
  }

  Own pack{};
};

template <class Function, class Arrays = typename Function::Arrays>
struct HeldPacks;

template <class Function, auto... Members>
struct HeldPacks<Function, ArraysOf<Members...>> : HeldPack<Function, Members>... {
  DLPAR_HOST_DEVICE static bool are_aligned(const Function& function, Index first) {
    return (HeldPack<Function, Members>::is_aligned(function, first) && ...);
  }
  /// Returns the function that works on them, at the indices from 0.
  DLPAR_HOST_DEVICE Function load_all(Function function, Index first) {
    (HeldPack<Function, Members>::load(function, first), ...);
    return function;
  }
  DLPAR_HOST_DEVICE void store_all(const Function& function, Index first) const {
    (HeldPack<Function, Members>::store(function, first), ...);
  }
};

template <class Arrays>
inline constexpr bool is_list_of_arrays = false;
template <auto... Members>
inline constexpr bool is_list_of_arrays<ArraysOf<Members...>> = true;

template <class Function>
concept NamesItsArrays = is_list_of_arrays<typename Function::Arrays>;

template <class Function, class Places>
struct EachElement {
  static constexpr unsigned lanes = NamesItsArrays<Function> ? pack_lanes : 1;

  Function function;
  Places places;
  unsigned count;

  unsigned threads() const { return (count + lanes - 1) / lanes; }

  DLPAR_HOST_DEVICE void operator()(unsigned thread) const {
    const unsigned first = thread * lanes;
    if constexpr (lanes == 1) {
      function(places.at(first, places.first + first));
    } else if (count - first >= lanes &&
               HeldPacks<Function>::are_aligned(function, places.first + first)) {
      HeldPacks<Function> packs;
      const Function on_packs = packs.load_all(function, places.first + first);
      DLPAR_UNROLLED
      for (unsigned i = 0; i < lanes; ++i) on_packs(places.at(first + i, i));
      packs.store_all(function, places.first + first);
    } else {
      DLPAR_ROLLED
      for (unsigned i = first; i < count && i < first + lanes; ++i)
        function(places.at(i, places.first + i));
    }
  }
};

/// So that no count of elements or threads overflows an `int`.
inline constexpr Index most_in_launch = Index{1} << 30;

/// These two give `launch` the work in as many parts as it takes.
template <std::invocable<Index> Function, class Launch>
void cut_into_launches(Index count, const Function& function, Launch launch,
                       Index most = most_in_launch) {
  for (Index first = 0; first < count; first += most)
    launch(EachElement<Function, Indices>{
        function, {first}, static_cast<unsigned>(piece(first, most, count).size())});
}

template <std::invocable<Cell> Function, class Launch>
void cut_into_launches(const Stack& stack, const Function& function, Launch launch,
                       Index most = most_in_launch) {
  if (stack.size() == 0) return;
  const Index rows = narrow(stack.matrices * stack.rows);
  const Index at_once = std::max<Index>(most / stack.columns, 1);
  for (Index first = 0; first < rows; first += at_once) {
    const Cells cells{first * stack.columns, static_cast<unsigned>(first), Divisor(stack.rows),
                      Divisor(stack.columns)};
    const Index count = piece(first, at_once, rows).size() * stack.columns;
    launch(EachElement<Function, Cells>{function, cells, static_cast<unsigned>(count)});
  }
}

template <class From, class To>
struct Convert {
  DeviceSpan<const From> from;
  DeviceSpan<To> to;
  using Arrays = ArraysOf<&Convert::from, &Convert::to>;

  DLPAR_HOST_DEVICE void operator()(Index i) const { to[i] = from[i]; }
};

}  // namespace dlpar::detail::gpu
