// Sums down columns, in one launch. Threads that are neighbours read neighbouring columns. Each
// sums some rows; then they meet in a tree, where the last of a few to arrive adds up what those
// have left, and goes on. Who that is does not change the order of the sum.
#pragma once

#include <algorithm>

#include <dlpar/backend/cuda/stream.hpp>
#include <dlpar/backend/long_sum.hpp>

namespace dlpar::detail::gpu {

template <std::floating_point T, int Count>
struct alignas(Count % 2 == 0 ? 16 : 8) WideSums {
  DLPAR_HOST_DEVICE void operator+=(WideSums more) {
    DLPAR_UNROLLED
    for (int i = 0; i < Count; ++i) parts[i] += more.parts[i];
  }

  Wide<T> parts[Count];
};

/// `sum` takes the rows `cell.row`, that plus `apart`, and so on. `finish` is called once for each
/// column of each matrix. Fewer than `least_rows` are not worth a thread.
template <class Job>
concept ColumnJob = requires(const Job job, Cell cell, Index apart, typename Job::Sums sums) {
  { job.sum(cell, apart) } -> std::same_as<typename Job::Sums>;
  job.finish(cell.matrix, cell.column, sums);
  Index{Job::least_rows};
};

inline constexpr unsigned tree_branches = 16;

/// The last sees all that the others wrote before they came, and leaves the count at 0.
DLPAR_HOST_DEVICE inline bool is_last_to_arrive(unsigned& arrivals, unsigned members) {
#ifdef __CUDA_ARCH__
  __threadfence();
  if (atomicInc(&arrivals, members - 1) != members - 1) return false;
  __threadfence();
  return true;
#else
  return (arrivals = (arrivals + 1) % members) == 0;
#endif
}

/// A cell's row is one of the threads of a column.
template <ColumnJob Job>
struct SumInTree {
  using Sums = typename Job::Sums;

  Job job;
  unsigned threads;    ///< Of a column.
  unsigned columns;    ///< Of a matrix.
  unsigned lines;      ///< The columns of all matrices.
  Sums* left;          ///< [level][thread][line]
  unsigned* arrivals;  ///< [level][meeting][line], which are 0 between launches.

  DLPAR_HOST_DEVICE void operator()(Cell cell) const {
    Sums own = job.sum(cell, threads);
    const auto line = static_cast<unsigned>(cell.matrix * columns + cell.column);
    Sums* level = left;
    unsigned* counts = arrivals;
    for (auto place = static_cast<unsigned>(cell.row), count = threads; count > 1;) {
      const unsigned meeting = place / tree_branches;
      const unsigned first = meeting * tree_branches;
      const unsigned members = count - first < tree_branches ? count - first : tree_branches;
      level[place * lines + line] = own;
      if (!is_last_to_arrive(counts[meeting * lines + line], members)) return;
      own = level[first * lines + line];
      for (unsigned i = 1; i < members; ++i) own += level[(first + i) * lines + line];
      level += count * lines;
      count = (count + tree_branches - 1) / tree_branches;
      counts += count * lines;
      place = meeting;
    }
    job.finish(cell.matrix, cell.column, own);
  }
};

/// The job of a back end's `sum_columns`.
template <std::floating_point T, class Term>
struct SumTerms {
  static constexpr int width = term_width<Term>;
  static constexpr Index least_rows = 8;
  using Sums = WideSums<T, width>;

  Term term;
  Stack stack;
  DeviceSpan<T> results;  ///< [matrix][part of the term][column]

  DLPAR_HOST_DEVICE Sums sum(Cell cell, Index apart) const {
    constexpr int at_once = 4;
    cell.index = (cell.matrix * stack.rows + cell.row) * stack.columns + cell.column;
    Sums sums{};
    while (cell.row < stack.rows) {
      T run[width] = {};
      const auto add_next = [&] {
        const auto parts = term(cell);
        for (int part = 0; part < width; ++part) run[part] += parts[part];
        cell.row += apart;
        cell.index += apart * stack.columns;
      };
      // Without a test between them, the loads of several terms are under way at once.
      DLPAR_ROLLED
      for (Index terms = 0; terms < short_run && cell.row < stack.rows; terms += at_once) {
        if (cell.row + (at_once - 1) * apart >= stack.rows) {
          add_next();
          continue;
        }
        DLPAR_UNROLLED
        for (int i = 0; i < at_once; ++i) add_next();
      }
      for (int part = 0; part < width; ++part) sums.parts[part] += run[part];
    }
    return sums;
  }
  DLPAR_HOST_DEVICE void finish(Index matrix, Index column, const Sums& sums) const {
    for (int part = 0; part < width; ++part)
      results[(matrix * width + part) * stack.columns + column] = static_cast<T>(sums.parts[part]);
  }
};

class ColumnSums {
 public:
  explicit ColumnSums(Stream& stream) : stream_(stream) {}

  /// It keeps the memory that it needs, at most about 10 MB.
  template <ColumnJob Job>
  void run(const Stack& stack, const Job& job) {
    using Sums = typename Job::Sums;
    constexpr Index enough_threads = std::min<Index>(1 << 18, (Index{8} << 20) / sizeof(Sums));
    const Index lines = stack.matrices * stack.columns;
    if (lines == 0) return;
    const Index threads =
        std::max<Index>(std::min(enough_threads / lines, ceil_div(stack.rows, Job::least_rows)), 1);
    Index places = 0;
    Index meetings = 0;
    for (Index count = threads; count > 1; meetings += count = ceil_div(count, tree_branches))
      places += count;
    stream_.for_each_cell(
        {stack.matrices, threads, stack.columns},
        SumInTree<Job>{job, static_cast<unsigned>(threads), static_cast<unsigned>(stack.columns),
                       static_cast<unsigned>(lines), room_in<Sums>(left_, places * lines),
                       room_in<unsigned>(arrivals_, meetings * lines)});
  }

 private:
  template <class U>
  U* room_in(DeviceArray<std::byte>& memory, Index count) {
    if (const Index bytes = count * Index{sizeof(U)}; memory.size() < bytes) {
      memory = {stream_.allocate(bytes), bytes};
      stream_.zero(memory.span().data(), bytes);
    }
    return reinterpret_cast<U*>(memory.span().data());
  }

  Stream& stream_;
  DeviceArray<std::byte> left_;
  DeviceArray<std::byte> arrivals_;
};

}  // namespace dlpar::detail::gpu
