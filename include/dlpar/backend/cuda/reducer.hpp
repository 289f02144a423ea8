// Reductions through CUB, which gives a block of threads to each segment and so has a fixed order.
// Thrust's own would allocate and synchronise.
#pragma once

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_segmented_reduce.cuh>

#include <dlpar/backend/cuda/stream.hpp>
#include <dlpar/backend/long_sum.hpp>

namespace dlpar::detail::gpu {

/// Numbers the terms of all rows, one row after another.
template <class T, class Term>
struct FlatTerm {
  Term term;
  Divisor columns;

  DLPAR_HOST_DEVICE T operator()(Index i) const {
    const Division place = columns.divide(i);
    return term(place.quotient, place.remainder);
  }
};

/// CUB accumulates in the type that its operation gives.
template <class T>
struct WideSum {
  DLPAR_HOST_DEVICE Wide<T> operator()(Wide<T> a, Wide<T> b) const { return a + b; }
};

/// Where a segment starts, if each row is cut into `pieces`.
struct SegmentStart {
  Index columns;
  Index pieces;

  DLPAR_HOST_DEVICE Index operator()(Index segment) const {
    return segment / pieces * columns + segment % pieces * columns / pieces;
  }
};

/// Sums a run of rows in one column. Neighbouring threads read neighbouring columns.
template <class T, class Term>
struct SumRun {
  Term term;
  Stack stack;
  Index length;
  DeviceSpan<T> sums;  ///< [matrix][run][part of the term][column]

  DLPAR_HOST_DEVICE void operator()(Cell own) const {
    constexpr Index width = term_width<Term>;
    const Range run = piece(own.row * length, length, stack.rows);
    Cell cell{own.matrix, run.begin, own.column,
              (own.matrix * stack.rows + run.begin) * stack.columns + own.column};
    LongSum<T> sum[width];
    for (; cell.row < run.end; ++cell.row, cell.index += stack.columns) {
      const auto parts = term(cell);
      for (Index part = 0; part < width; ++part) sum[part].add(parts[part]);
    }
    for (Index part = 0; part < width; ++part)
      sums[(own.index - own.column) * width + part * stack.columns + own.column] =
          sum[part].total();
  }
};

/// For each column of each matrix, its rows.
template <class T>
struct DownColumn {
  DeviceSpan<const T> values;
  Stack stack;
  Divisor columns;

  DLPAR_HOST_DEVICE T operator()(Index number, Index row) const {
    const Division place = columns.divide(number);
    return values[(place.quotient * stack.rows + row) * stack.columns + place.remainder];
  }
};

template <class T>
class Reducer {
 public:
  explicit Reducer(Stream& stream)
      : stream_(stream), partial_(stream.allocate(enough_segments * sizeof(T)), enough_segments) {}

  template <class Term, class Operation>
  void reduce_rows(Index columns, const Term& term, const Operation& combine, T initial,
                   DeviceSpan<T> results) {
    if constexpr (Addition<Operation, T>) {
      reduce_in_pieces(columns, term, WideSum<T>{}, initial, results);
    } else {
      reduce_in_pieces(columns, term, combine, initial, results);
    }
  }

  /// It needs memory of its own only for more than a few rows, and keeps that.
  template <class Term>
  void sum_columns(const Stack& stack, const Term& term, DeviceSpan<T> sums) {
    if (stack.rows <= run_length) return sum_runs(stack, term, 1, sums);
    const Index runs = ceil_div(stack.rows, std::max(run_length, stack.size() / enough_threads));
    const Stack rest{stack.matrices, runs, term_width<Term> * stack.columns};
    if (runs_.size() < rest.size())
      runs_ = {stream_.allocate(rest.size() * sizeof(T)), rest.size()};
    sum_runs(stack, term, runs, runs_.span());
    if (runs <= few_runs)
      return sum_runs(rest, CellValue<DeviceSpan<const T>>{runs_.span()}, 1, sums);
    reduce_rows(runs, DownColumn<T>{runs_.span(), rest, Divisor(rest.columns)}, Sum{}, T{}, sums);
  }

 private:
  static constexpr Index enough_segments = 1024;
  static constexpr Index shortest_piece = 2048;
  static constexpr Index run_length = 8;
  static constexpr Index few_runs = 32;  // More are worth a block of threads for each column.
  static constexpr Index enough_threads = 1 << 19;

  template <class Term>
  void sum_runs(const Stack& stack, const Term& term, Index runs, DeviceSpan<T> sums) {
    stream_.for_each_cell({stack.matrices, runs, stack.columns},
                          SumRun<T, Term>{term, stack, ceil_div(stack.rows, runs), sums});
  }

  template <class Term, class Operation>
  void reduce_in_pieces(Index columns, const Term& term, const Operation& combine, T initial,
                        DeviceSpan<T> results) {
    const Index rows = std::ssize(results);
    if (rows == 0) return;
    // A few long rows would leave most of the device idle.
    const Index pieces = std::min(enough_segments / rows, columns / shortest_piece);
    const FlatTerm<T, Term> terms{term, Divisor(columns)};
    if (pieces < 2) return reduce_segments(terms, {columns, 1}, combine, initial, results);
    const DeviceSpan<T> partial = partial_.span().first(rows * pieces);
    reduce_segments(terms, {columns, pieces}, combine, initial, partial);
    using Partial = Entry<DeviceSpan<T>>;
    reduce_segments(FlatTerm<T, Partial>{{partial, pieces}, Divisor(pieces)}, {pieces, 1}, combine,
                    initial, results);
  }

  template <class Flat, class Operation>
  void reduce_segments(const Flat& flat, SegmentStart start, const Operation& combine, T initial,
                       DeviceSpan<T> results) {
    const thrust::counting_iterator<Index> numbers(0);
    const auto terms = thrust::make_transform_iterator(numbers, flat);
    const auto starts = thrust::make_transform_iterator(numbers, start);
    const auto run = [&](void* memory, std::size_t& bytes) {
      check(cub::DeviceSegmentedReduce::Reduce(memory, bytes, terms, results.data(),
                                               narrow(std::ssize(results)), starts, starts + 1,
                                               combine, initial, stream_.handle()));
    };
    std::size_t needed = 0;
    run(nullptr, needed);  // Without memory it only tells how much it needs.
    if (needed > work_bytes_ || !work_) {
      work_bytes_ = std::max<std::size_t>(needed, 256);
      work_ = stream_.allocate(static_cast<Index>(work_bytes_));
    }
    run(work_.get(), needed);
  }

  Stream& stream_;
  DeviceArray<T> partial_;
  DeviceArray<T> runs_;
  std::shared_ptr<std::byte> work_;
  std::size_t work_bytes_ = 0;
};

}  // namespace dlpar::detail::gpu
