// Attention in tiles of queries and keys that stay in cache. A thread owns a group of heads of one
// sample, so it alone adds to the gradients of their keys and values.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include <dlpar/backend/cpu/kernels/relayout.hpp>
#include <dlpar/backend/cpu/operations.hpp>
#include <dlpar/backend/cpu/product.hpp>
#include <dlpar/backend/cpu/scratch.hpp>
#include <dlpar/backend/cpu/softmax_tile.hpp>
#include <dlpar/backend/cpu/sums.hpp>
#include <dlpar/backend/cpu/transpose.hpp>

namespace dlpar::detail::cpu {

/// A thread's memory. Every matrix is [panel of columns][row][16].
template <class T>
struct AttentionBench {
  static constexpr Index most_queries = 64;
  static constexpr Index most_keys = 256;

  AttentionBench(const AttentionProblem& problem, T* memory) : scratch(memory) {
    const auto take = [&](Index rows, Index columns) {
      Images<T> matrix = Images<T>::paneled(nullptr, 1, 1, rows);
      return matrix.on(scratch.take(panels_in(columns) * matrix.panel_stride));
    };
    for (Images<T>* const all : {&k, &v, &dk, &dv}) *all = take(problem.tokens, problem.head_size);
    for (Images<T>* const tile : {&q, &dy, &sums}) *tile = take(most_queries, problem.head_size);
    for (Images<T>* const tile : {&q_transposed, &dy_transposed})
      *tile = take(problem.head_size, most_queries);
    for (Images<T>* const tile : {&scores, &gradient, &factors})
      *tile = take(std::min(problem.tokens, most_keys), most_queries);
  }

  Scratch<T> scratch;
  Images<T> k, v, dk, dv;                 ///< A row for each key.
  Images<T> q, dy, sums;                  ///< For each query of a tile.
  Images<T> q_transposed, dy_transposed;  ///< A column for each.
  Images<T> scores, gradient, factors;    ///< Likewise, and a row for each key of a tile.
};

template <class B>
class AttentionGroup {
  using T = typename B::Scalar;
  using Bench = AttentionBench<T>;
  using Left = typename Product<T>::Left;
  using ForEachQuery = std::array<T, Bench::most_queries>;

 public:
  AttentionGroup(const Context<T>& context, const AttentionProblem& problem,
                 const AttentionPass<B>& pass, const Bench& bench, Index sample, Index group)
      : context_(context),
        problem_(problem),
        pass_(pass),
        bench_(bench),
        sample_(sample),
        group_(group),
        size_(problem.head_size),
        scale_(static_cast<T>(problem.scale())) {
    copy(pass.keys, at_keys(pass.k), bench.k);
    copy(pass.keys, at_keys(pass.v), bench.v);
  }

  void forward() { for_each_tile(&AttentionGroup::forward_tile); }

  void backward() {
    std::fill_n(bench_.dk.data, panels_in(size_) * bench_.dk.panel_stride, T{});
    std::fill_n(bench_.dv.data, panels_in(size_) * bench_.dv.panel_stride, T{});
    for_each_tile(&AttentionGroup::backward_tile);
    if (!pass_.dk.empty()) copy(pass_.keys, bench_.dk, at_keys(pass_.dk));
    if (!pass_.dv.empty()) copy(pass_.keys, bench_.dv, at_keys(pass_.dv));
  }

 private:
  void for_each_tile(void (AttentionGroup::*work)()) {
    // Half of what a causal tile computes on the diagonal is wasted, which tells in short contexts.
    const Index length =
        problem_.causal && pass_.keys <= 256 ? Bench::most_queries / 2 : Bench::most_queries;
    for (head_ = group_ * problem_.heads_in_group; head_ < (group_ + 1) * problem_.heads_in_group;
         ++head_) {
      for (Index first = 0; first < pass_.queries; first += length) {
        queries_ = piece(first, length, pass_.queries);
        fetched_ = 0;
        copy(queries_.size(), at_queries(pass_.q), bench_.q);
        scale_rows(bench_.q, scale_);
        turn(bench_.q, bench_.q_transposed);
        (this->*work)();
      }
    }
  }

  void forward_tile() {
    ForEachQuery maxima;
    ForEachQuery sums{};
    ForEachQuery factors;
    maxima.fill(least_maximum<T>);
    for (Index first = 0; first < visible(); first += Bench::most_keys) {
      const Range keys = piece(first, Bench::most_keys, visible());
      score(keys);
      run(Exponentiate<T>{
          {bench_.scores, keys.size()}, maxima.data(), sums.data(), factors.data()});
      drop(bench_.scores, keys);
      if (first > 0) scale_rows(bench_.sums, factors);
      sum_over_keys(bench_.scores, keys, bench_.v);
    }
    for (Index i = 0; i < queries_.size(); ++i) {
      factors[i] = sums[i] > 0 ? 1 / sums[i] : T{};
      log_sums()[i] = sums[i] > 0 ? maxima[i] + math::log(sums[i]) : maxima[i];
    }
    scale_rows(bench_.sums, factors);
    copy(queries_.size(), bench_.sums, at_queries(pass_.output));
  }

  void backward_tile() {
    const Images<const T> dy = at_queries(pass_.output_gradient);
    copy(queries_.size(), dy, bench_.dy);
    turn(bench_.dy, bench_.dy_transposed);
    ForEachQuery logs{};
    ForEachQuery means{};
    std::copy_n(log_sums(), queries_.size(), logs.data());
    const Dot dot{dy.data, at_queries(pass_.output).data, problem_.width()};
    run_loop(context_.isa, {0, queries_.size()},
             ReduceRows<T, Dot, Sum>{size_, dot, T{}, means.data()});
    for (Index first = 0; first < visible(); first += Bench::most_keys) {
      const Range keys = piece(first, Bench::most_keys, visible());
      score(keys);
      dot_products(bench_.v, keys, bench_.dy_transposed, bench_.gradient);
      drop(bench_.gradient, keys);
      run(UndoSoftmax<T>{
          {bench_.scores, keys.size()}, bench_.gradient.data, logs.data(), means.data()});
      drop(bench_.scores, keys);
      sum_over_queries(bench_.scores, keys, bench_.dy, bench_.dv);
      sum_over_queries(bench_.gradient, keys, bench_.q, bench_.dk);
      sum_over_keys(bench_.gradient, keys, bench_.k);
    }
    if (pass_.dq.empty()) return;
    scale_rows(bench_.sums, scale_);
    copy(queries_.size(), bench_.sums, at_queries(pass_.dq));
  }

  /// And hides what a query must not see, and draws what is to be dropped.
  void score(Range keys) {
    dot_products(bench_.k, keys, bench_.q_transposed, bench_.scores);
    const auto hide = [&](Index key, Index queries) {
      for (Index first = 0; first < queries; first += panel_width)
        std::fill_n(bench_.scores.at(0, key - keys.begin, first),
                    std::min(queries - first, panel_width), hidden_score<T>);
    };
    for (Index key = std::max(keys.begin, first_position() + 1); key < keys.end && problem_.causal;
         ++key)
      hide(key, key - first_position());
    for (Index key = keys.begin; key < keys.end && !pass_.tokens.empty(); ++key) {
      if (pass_.tokens[sample_ * pass_.keys + key] == static_cast<T>(problem_.padding_token))
        hide(key, queries_.size());
    }
    if (pass_.dropout.p == 0) return;
    run(DrawFactors<T>{{bench_.factors, keys.size()},
                       pass_.dropout,
                       pass_.dropout.start_of(pass_.places[sample_], head_),
                       first_position(),
                       keys.begin});
  }

  void drop(const Images<T>& tile, Range keys) const {
    if (pass_.dropout.p > 0) run(MultiplyBy<T>{{tile, keys.size()}, bench_.factors.data});
  }

  void dot_products(const Images<T>& of_keys, Range keys, const Images<T>& of_queries,
                    const Images<T>& tile) {
    product(keys.size(), queries_.size(), size_, plain(from_key(of_keys, keys)), of_queries, tile,
            false);
  }

  void sum_over_keys(const Images<T>& tile, Range keys, const Images<T>& of_keys) {
    const Left transposed{tile.data, Axis::paneled(tile.panel_stride), Axis::strided(panel_width)};
    product(queries_.size(), size_, keys.size(), transposed, from_key(of_keys, keys), bench_.sums,
            keys.begin > 0);
  }

  void sum_over_queries(const Images<T>& tile, Range keys, const Images<T>& of_queries,
                        const Images<T>& sums) {
    product(keys.size(), size_, queries_.size(), plain(tile), of_queries, from_key(sums, keys),
            true);
  }

  /// What it leaves in the padding of a panel never reaches a result.
  void product(Index rows, Index columns, Index depth, const Left& left, const Images<T>& right,
               const Images<T>& result, bool accumulate) {
    multiply<T>(context_.kernels,
                {.rows = rows,
                 .columns = whole_panels(columns),
                 .depth = depth,
                 .left = left,
                 .right = {right.data, right.panel_stride},
                 .result = {result.data, Axis::strided(panel_width), result.panel_stride},
                 .accumulate = accumulate,
                 .upcoming = {upcoming(), upcoming()}});
  }

  /// A head's rows are short and far apart, which no processor foresees. So each tile fetches its
  /// share of the next sample's arrays, one after another.
  Upcoming<T> upcoming() {
    const std::array<ConstValues<B>, 8> arrays{
        pass_.q,  pass_.k,  pass_.v, pass_.output, pass_.output_gradient,
        pass_.dq, pass_.dk, pass_.dv};
    if (sample_ + 1 == pass_.samples || fetched_ == arrays.size()) return {};
    const ConstValues<B> all = arrays.at(fetched_++);
    const Index size = std::ssize(all) / pass_.samples;
    const Index first = head_ * pass_.queries + queries_.begin;
    return Upcoming<T>{all.data(), (sample_ + 1) * size, size}.share(
        {first, first + queries_.size()}, problem_.heads() * pass_.queries);
  }

  static Left plain(const Images<T>& matrix) {
    return {matrix.data, Axis::strided(panel_width), Axis::paneled(matrix.panel_stride)};
  }

  static Images<T> from_key(const Images<T>& all, Range keys) {
    return all.on(all.at(0, keys.begin, 0));
  }

  void copy(Index rows, const Images<const T>& from, const Images<T>& to) const {
    context_.kernels.relayout({{1, rows}, {0, size_}, from, to});
  }

  void turn(const Images<T>& rows, const Images<T>& columns) const {
    for (Index query = 0; query < queries_.size(); query += panel_width) {
      for (Index i = 0; i < size_; i += panel_width) {
        transpose(std::min(panel_width, queries_.size() - query), std::min(panel_width, size_ - i),
                  rows.at(0, query, i), panel_width, columns.at(0, i, query), panel_width);
      }
    }
  }

  void scale_rows(const Images<T>& rows, const ForEachQuery& factors) const {
    for (Index first = 0; first < size_; first += panel_width) {
      for (Index query = 0; query < queries_.size(); ++query) {
        visit_blocks<panel_width>(
            {0, panel_width},
            [row = rows.at(0, query, first), by = factors[query]](Index i) { row[i] *= by; });
      }
    }
  }

  void scale_rows(const Images<T>& rows, T factor) const {
    ForEachQuery factors;
    factors.fill(factor);
    scale_rows(rows, factors);
  }

  template <class Loop>
  void run(const Loop& loop) const {
    run_loop(context_.isa, {0, panels_in(queries_.size())}, loop);
  }

  template <class U>
  Images<U> at_keys(std::span<U> all) const {
    return {.data = all.data() + sample_ * pass_.keys * problem_.key_width() + group_ * size_,
            .pixel_stride = problem_.key_width()};
  }

  template <class U>
  Images<U> at_queries(std::span<U> all) const {
    return {.data = all.data() + (sample_ * pass_.queries + queries_.begin) * problem_.width() +
                    head_ * size_,
            .pixel_stride = problem_.width()};
  }

  T* log_sums() const {
    return pass_.log_sums.data() + (sample_ * problem_.heads() + head_) * pass_.queries +
           queries_.begin;
  }

  Index first_position() const { return pass_.keys - pass_.queries + queries_.begin; }
  Index visible() const {
    return problem_.causal ? first_position() + queries_.size() : pass_.keys;
  }

  struct Dot {
    const T* a;
    const T* b;
    Index stride;
    T operator()(Index row, Index i) const { return a[row * stride + i] * b[row * stride + i]; }
  };

  const Context<T>& context_;
  const AttentionProblem& problem_;
  const AttentionPass<B>& pass_;
  const Bench& bench_;
  Index sample_;
  Index group_;
  Index size_;
  T scale_;
  // The tile that is being worked on.
  Index head_ = 0;
  Range queries_;
  std::size_t fetched_ = 0;
};

template <class B>
class Attention {
  using T = typename B::Scalar;

 public:
  Attention(B& backend, const AttentionProblem& problem)
      : context_(backend.context()),
        problem_(problem),
        bench_size_(AttentionBench<T>(problem, nullptr).scratch.used()) {}

  Index scratch_size(Index /*samples*/) const { return context_.team.size() * bench_size_; }
  void forward(const AttentionPass<B>& pass) const {
    for_each_group(pass, &AttentionGroup<B>::forward);
  }
  void backward(const AttentionPass<B>& pass) const {
    for_each_group(pass, &AttentionGroup<B>::backward);
  }

 private:
  void for_each_group(const AttentionPass<B>& pass, void (AttentionGroup<B>::*work)()) const {
    context_.team.split(pass.samples * problem_.groups, [&](Range items, int thread) {
      const AttentionBench<T> bench(problem_, pass.scratch.data() + thread * bench_size_);
      for (Index i = items.begin; i < items.end; ++i) {
        AttentionGroup<B> group(context_, problem_, pass, bench, i / problem_.groups,
                                i % problem_.groups);
        (group.*work)();
      }
    });
  }

  Context<T>& context_;
  AttentionProblem problem_;
  Index bench_size_;
};

}  // namespace dlpar::detail::cpu
