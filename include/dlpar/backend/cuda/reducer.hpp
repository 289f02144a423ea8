// Reductions through CUB, which gives a block of threads to each segment and so has a fixed order.
// Thrust's own would allocate and synchronise.
#pragma once

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_segmented_reduce.cuh>

#include <dlpar/backend/cuda/stream.hpp>

namespace dlpar::detail::gpu {

/// Numbers the terms of all rows, one row after another.
template <class T, class Term>
struct FlatTerm {
  Term term;
  Index columns;

  DLPAR_HOST_DEVICE T operator()(Index i) const { return term(i / columns, i % columns); }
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
template <class T>
struct SumRun {
  static constexpr Index length = 64;

  DeviceSpan<const T> matrix;
  DeviceSpan<T> sums;
  Index rows;
  Index columns;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    const Range run = piece(i / columns * length, length, rows);
    T sum = 0;
    for (Index row = run.begin; row < run.end; ++row) sum += matrix[row * columns + i % columns];
    sums[i] = sum;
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
    const Index rows = std::ssize(results);
    if (rows == 0) return;
    // A few long rows would leave most of the device idle.
    const Index pieces = std::min(enough_segments / rows, columns / shortest_piece);
    if (pieces < 2)
      return reduce_segments(FlatTerm<T, Term>{term, columns}, {columns, 1}, combine, initial,
                             results);
    const DeviceSpan<T> partial = partial_.span().first(rows * pieces);
    reduce_segments(FlatTerm<T, Term>{term, columns}, {columns, pieces}, combine, initial, partial);
    using Partial = Entry<DeviceSpan<T>>;
    reduce_segments(FlatTerm<T, Partial>{{partial, pieces}, pieces}, {pieces, 1}, combine, initial,
                    results);
  }

  static Index scratch_for_columns(Index rows, Index columns) {
    return ceil_div(rows, SumRun<T>::length) * columns;
  }

  /// Of a dense matrix with a column for each of `sums`.
  void sum_columns(Index rows, DeviceSpan<const T> matrix, DeviceSpan<T> sums,
                   DeviceSpan<T> scratch) {
    const Index columns = std::ssize(sums);
    stream_.for_each(scratch_for_columns(rows, columns), SumRun<T>{matrix, scratch, rows, columns});
    reduce_rows(ceil_div(rows, SumRun<T>::length), Entry<DeviceSpan<T>>{scratch, 1, columns}, Sum{},
                T{}, sums);
  }

 private:
  static constexpr Index enough_segments = 1024;
  static constexpr Index shortest_piece = 2048;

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
  std::shared_ptr<std::byte> work_;
  std::size_t work_bytes_ = 0;
};

}  // namespace dlpar::detail::gpu
