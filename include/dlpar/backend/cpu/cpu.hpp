#pragma once

#include <algorithm>
#include <concepts>
#include <span>

#include <dlpar/backend/backend.hpp>
#include <dlpar/backend/cpu/context.hpp>
#include <dlpar/backend/cpu/elementwise.hpp>
#include <dlpar/backend/cpu/operations.hpp>
#include <dlpar/backend/cpu/sums.hpp>
#include <dlpar/backend/cpu/transpose.hpp>
#include <dlpar/backend/cpu/weight_layout.hpp>
#include <dlpar/tensor/host_array.hpp>

namespace dlpar {

/// The CPU back end of one worker.
template <std::floating_point T>
class Cpu {
 public:
  static constexpr std::string_view name = "cpu";
  using Scalar = T;
  using Options = CpuOptions;
  template <class U>
  using Span = std::span<U>;

  template <class U>
  using Array = detail::HostArray<U>;

  using Convolution =
      detail::cpu::Opaque<detail::cpu::Convolution, Cpu, detail::ConvProblem, detail::Weights<Cpu>>;
  using Linear =
      detail::cpu::Opaque<detail::cpu::Linear, Cpu, detail::LinearProblem, detail::Weights<Cpu>>;
  /// The same for the many rows of sequences. Its weight has the role `token_weight`.
  using TokenLinear = detail::cpu::Opaque<detail::cpu::TokenLinear, Cpu, detail::LinearProblem,
                                          detail::Weights<Cpu>>;
  using Attention = detail::cpu::Attention<Cpu>;
  using Pooling = detail::cpu::Opaque<detail::cpu::Pooling, Cpu, detail::PoolProblem>;

  explicit Cpu(const Options& options = {}, int /*local_rank*/ = 0) : context_(options) {}

  Isa isa() const { return context_.isa; }
  /// Instruction sets that give the same bits have one name.
  std::string_view arithmetic() const {
    return isa() == Isa::avx2 || isa() == Isa::avx512 ? "avx2 or avx512" : name_of(isa());
  }

  static Options options_for_second_thread() { return {}; }
  /// None: its work is done when a call returns.
  static detail::DeviceStream* stream() { return nullptr; }

  /// How many elements several layers should work on in turn, so that those stay in cache.
  Index elements_at_once() const { return context_.team.size() * least_shared_elements; }

  /// Zeroed.
  template <class U>
  Array<U> allocate(Index size) {
    return Array<U>(size);
  }

  /// How a parameter of this logical shape lies in memory.
  static constexpr detail::cpu::WeightLayout layout(ParameterRole role, const Shape& shape,
                                                    Index groups) {
    return {role, shape, groups};
  }

  /// Lets `fill` set all of `values` from the host.
  template <class U, std::invocable<std::span<U>> Fill>
  void write(Span<U> values, Fill fill) {
    fill(values);
  }

  /// Lets `use` see `values` on the host.
  template <class U, std::invocable<std::span<const U>> Use>
  void read(Span<U> values, Use use) {
    use(std::span<const U>(values));
  }

  // `write` and `read` wait for a device. Within a step these four are used instead.

  /// What was fed for the batch before the last may be forgotten.
  void begin_batch() {}

  template <class U, std::invocable<std::span<U>> Fill>
  void feed(Span<U> values, Fill fill) {
    fill(values);
  }

  /// Starts to read `values`, which must not change until `collect`.
  void request(Span<const T> values) { requested_ = values; }

  /// Lets `use` see what was last requested. It waits for nothing that was queued after that.
  template <std::invocable<std::span<const T>> Use>
  void collect(Use use) {
    use(requested_);
  }

  /// Calls `function(i)` for i in [0, count), in any order and at the same time.
  template <std::invocable<Index> Function>
  void for_each(Index count, const Function& function) {
    // Threads take whole blocks, so that the same elements are left over on any number of them.
    constexpr Index block = detail::cpu::element_block;
    split(detail::ceil_div(count, block), block, [&](Range blocks, int) {
      detail::cpu::run_loop(context_.isa,
                            detail::piece(blocks.begin * block, blocks.size() * block, count),
                            detail::cpu::EachElement<Function>{function});
    });
  }

  /// Likewise for each cell.
  template <std::invocable<Cell> Function>
  void for_each_cell(const Stack& stack, const Function& function) {
    split(stack.matrices * stack.rows, stack.columns, [&](Range rows, int) {
      detail::cpu::run_loop(context_.isa, rows, detail::cpu::EachCell<Function>{stack, function});
    });
  }

  /// Sums `term(cell)`, a `std::array` of a few parts, over the rows of each matrix, in a fixed
  /// order. `sums` is [matrix][part][column]. The term is called once for each cell. The error does
  /// not grow with the rows.
  template <std::invocable<Cell> Term>
  void sum_columns(const Stack& stack, const Term& term, Span<T> sums) {
    const detail::cpu::SumColumns<T, Term> loop{stack, term, sums.data()};
    split(stack.matrices, stack.rows * stack.columns,
          [&](Range matrices, int) { detail::cpu::run_loop(context_.isa, matrices, loop); });
  }

  /// results[row] = `initial` combined with term(row, 0), term(row, 1) and so on, in a fixed order.
  /// `initial` must change nothing. With `std::plus` the sum is taken in `double`.
  template <std::invocable<Index, Index> Term, std::invocable<T, T> Operation>
  void reduce_rows(Index columns, const Term& term, const Operation& combine, T initial,
                   Span<T> results) {
    split(std::ssize(results), columns, [&](Range rows, int) {
      if constexpr (detail::Addition<Operation, T> || std::same_as<Operation, detail::MaxOrNan>) {
        using Loop = detail::cpu::ReduceRows<T, Term, Operation>;
        detail::cpu::run_loop(context_.isa, rows, Loop{columns, term, initial, results.data()});
      } else {
        for (Index row = rows.begin; row < rows.end; ++row) {
          T result = initial;
          for (Index column = 0; column < columns; ++column)
            result = combine(result, term(row, column));
          results[row] = result;
        }
      }
    });
  }

  /// Copies a block between matrices whose rows are `from_stride` and `to_stride` apart.
  void copy_rows(Index rows, Index columns, Span<const T> from, Index from_stride, Span<T> to,
                 Index to_stride) {
    split(columns == 0 ? 0 : rows, columns, [&](Range part, int) {
      for (Index row = part.begin; row < part.end; ++row) {
        std::copy_n(from.data() + row * from_stride, columns, to.data() + row * to_stride);
      }
    });
  }

  /// Transposes `count` matrices of `rows` x `columns`.
  void transpose(Index count, Index rows, Index columns, Span<const T> from, Span<T> to) {
    const Index size = rows * columns;
    split(count, size, [&](Range part, int) {
      for (Index i = part.begin; i < part.end; ++i) {
        detail::cpu::transpose(rows, columns, from.data() + i * size, columns, to.data() + i * size,
                               rows);
      }
    });
  }

  detail::cpu::Context<T>& context() { return context_; }

 private:
  /// Less work than this is done sooner than another thread hears of it.
  static constexpr Index least_shared_elements = 16384;

  void split(Index count, Index elements_each, detail::Team::Task task) {
    if (count * elements_each < least_shared_elements) return task({0, count}, 0);
    context_.team.split(count, task);
  }

  detail::cpu::Context<T> context_;
  Span<const T> requested_;
};

}  // namespace dlpar
