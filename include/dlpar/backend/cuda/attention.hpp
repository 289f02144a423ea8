// Attention through cuBLAS, on a tile of one sample's queries at a time. Each product is a batch
// over the groups, with one head of each. Its scores are [group][query][key].
#pragma once

#include <algorithm>

#include <dlpar/backend/attention.hpp>
#include <dlpar/backend/cuda/context.hpp>
#include <dlpar/core/math.hpp>

namespace dlpar::detail::gpu {

template <class B>
class Attention {
  using T = typename B::Scalar;

 public:
  Attention(B& backend, const AttentionProblem& problem)
      : backend_(backend),
        blas_(backend.context().blas()),
        problem_(problem),
        most_rows_(problem.groups * std::min(problem.tokens, most_queries)) {}

  Index scratch_size() const { return 2 * most_rows_ * (problem_.tokens + 1); }

  void forward(const AttentionPass<B>& pass) const {
    for_each_tile(pass, [&](const Tile& tile) {
      backend_.reduce_rows(tile.keys, Score{tile}, MaxOrNan{}, least_maximum<T>, tile.maxima);
      backend_.reduce_rows(tile.keys, Exponential{tile}, Sum{}, T{}, tile.sums);
      backend_.for_each_cell(tile.stack(), Normalise{tile});
      sum_over_keys(tile, tile.scores, pass.v, pass.output);
    });
  }

  void backward(const AttentionPass<B>& pass) const {
    zero(backend_, pass.dk);
    zero(backend_, pass.dv);
    for_each_tile(pass, [&](const Tile& tile) {
      const Dot dot{tile, pass.output_gradient.subspan(tile.first_query),
                    pass.output.subspan(tile.first_query)};
      backend_.reduce_rows(problem_.head_size, dot, Sum{}, T{}, tile.sums);
      dot_products(tile, pass.output_gradient, pass.v, tile.gradient);
      backend_.for_each_cell(tile.stack(), UndoSoftmax{tile});
      if (!pass.dv.empty()) sum_over_queries(tile, tile.scores, pass.output_gradient, pass.dv);
      if (!pass.dk.empty()) sum_over_queries(tile, tile.gradient, pass.q, pass.dk);
      if (!pass.dq.empty()) sum_over_keys(tile, tile.gradient, pass.k, pass.dq);
    });
  }

  /// A row is a query of a group.
  struct Tile {
    AttentionProblem problem;
    AttentionDropout<T> dropout;  ///< But for its key, which is new in each step.
    const Random* random;
    T scale;
    Index queries;
    Index keys;
    Index position;     ///< Of the first query.
    Index head;         ///< Within each group.
    Index first_query;  ///< These two are offsets in their arrays.
    Index first_key;
    Index log_sums_of_group;
    DeviceSpan<const T> tokens;
    DeviceSpan<const Index> place;
    DeviceSpan<T> log_sums;
    DeviceSpan<T> scores;
    DeviceSpan<T> gradient;
    DeviceSpan<T> maxima;
    DeviceSpan<T> sums;

    Stack stack() const { return {problem.groups, queries, keys}; }

    DLPAR_HOST_DEVICE T score(Index row, Index key) const {
      const bool is_hidden =
          (problem.causal && key > position + row % queries) ||
          (!tokens.empty() && tokens[key] == static_cast<T>(problem.padding_token));
      return is_hidden ? hidden_score<T> : scale * scores[row * keys + key];
    }

    DLPAR_HOST_DEVICE T factor(Cell c) const {
      if (dropout.p == 0) return 1;
      AttentionDropout<T> keyed = dropout;
      keyed.random = *random;
      return keyed.factor(dropout.start_of(place[0], c.matrix * problem.heads_in_group + head),
                          position + c.row, c.column);
    }

    DLPAR_HOST_DEVICE T& log_sum(Cell c) const {
      return log_sums[c.matrix * log_sums_of_group + c.row];
    }
  };

  struct Score {
    Tile tile;
    DLPAR_HOST_DEVICE T operator()(Index row, Index key) const { return tile.score(row, key); }
  };

  struct Exponential {
    Tile tile;
    DLPAR_HOST_DEVICE T operator()(Index row, Index key) const {
      return math::exp(tile.score(row, key) - tile.maxima[row]);
    }
  };

  struct Normalise {
    Tile tile;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Index row = c.matrix * tile.queries + c.row;
      const T sum = tile.sums[row] == 0 ? T{1} : tile.sums[row];
      tile.scores[c.index] = tile.factor(c) * Exponential{tile}(row, c.column) / sum;
      if (c.column == 0) tile.log_sum(c) = tile.maxima[row] + math::log(sum);
    }
  };

  struct Dot {
    Tile tile;
    DeviceSpan<const T> a;
    DeviceSpan<const T> b;
    DLPAR_HOST_DEVICE T operator()(Index row, Index i) const {
      const AttentionProblem& p = tile.problem;
      const Index at =
          (row % tile.queries * p.groups + row / tile.queries) * p.heads_in_group * p.head_size + i;
      return a[at] * b[at];
    }
  };

  struct UndoSoftmax {
    Tile tile;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Index row = c.matrix * tile.queries + c.row;
      const T probability = math::exp(tile.score(row, c.column) - tile.log_sum(c));
      const T factor = tile.factor(c);
      tile.scores[c.index] = factor * probability;
      tile.gradient[c.index] =
          tile.scale * probability * (factor * tile.gradient[c.index] - tile.sums[row]);
    }
  };

 private:
  static constexpr Index most_queries = 512;

  /// With the products of its queries and keys.
  void for_each_tile(const AttentionPass<B>& pass, FunctionRef<void(const Tile&)> work) const {
    const Index room = most_rows_ * problem_.tokens;
    AttentionDropout<T> dropout = pass.dropout;
    const Random random = std::exchange(dropout.random, Random());
    const std::byte* const key =
        dropout.p > 0 ? backend_.context().feeder.place(&random, sizeof random) : nullptr;
    for (Index sample = 0; sample < pass.samples; ++sample) {
      for (Index head = 0; head < problem_.heads_in_group; ++head) {
        for (Index first = 0; first < pass.queries; first += most_queries) {
          const Index queries = piece(first, most_queries, pass.queries).size();
          const Index position = pass.keys - pass.queries + first;
          const Index rows = problem_.groups * queries;
          const Tile tile{
              .problem = problem_,
              .dropout = dropout,
              .random = reinterpret_cast<const Random*>(key),
              .scale = static_cast<T>(problem_.scale()),
              .queries = queries,
              .keys = problem_.causal ? position + queries : pass.keys,
              .position = position,
              .head = head,
              .first_query =
                  (sample * pass.queries + first) * problem_.width() + head * problem_.head_size,
              .first_key = sample * pass.keys * problem_.key_width(),
              .log_sums_of_group = problem_.heads_in_group * pass.queries,
              .tokens = pass.tokens.subspan(pass.tokens.empty() ? 0 : sample * pass.keys),
              .place = pass.places.subspan(sample),
              .log_sums =
                  pass.log_sums.subspan((sample * problem_.heads() + head) * pass.queries + first),
              .scores = pass.scratch.first(room),
              .gradient = pass.scratch.subspan(room, room),
              .maxima = pass.scratch.subspan(2 * room, rows),
              .sums = pass.scratch.subspan(2 * room + rows, rows)};
          dot_products(tile, pass.q, pass.k, tile.scores);
          work(tile);
        }
      }
    }
  }

  void dot_products(const Tile& tile, ConstValues<B> queries, ConstValues<B> keys,
                    Values<B> result) const {
    blas_.multiply<T>({tile.queries, tile.keys, problem_.head_size, at_queries(tile, queries),
                       at_keys(tile, keys, true), at_scores(tile, result), false, problem_.groups});
  }

  void sum_over_keys(const Tile& tile, ConstValues<B> scores, ConstValues<B> keys,
                     Values<B> result) const {
    blas_.multiply<T>({tile.queries, problem_.head_size, tile.keys, at_scores(tile, scores),
                       at_keys(tile, keys), at_queries(tile, result), false, problem_.groups});
  }

  void sum_over_queries(const Tile& tile, ConstValues<B> scores, ConstValues<B> queries,
                        Values<B> result) const {
    blas_.multiply<T>({tile.keys, problem_.head_size, tile.queries, at_scores(tile, scores, true),
                       at_queries(tile, queries), at_keys(tile, result), true, problem_.groups});
  }

  template <class U>
  Operand<U> at_queries(const Tile& tile, DeviceSpan<U> all) const {
    return {all.data() + tile.first_query, problem_.width(), false,
            problem_.heads_in_group * problem_.head_size};
  }

  template <class U>
  Operand<U> at_keys(const Tile& tile, DeviceSpan<U> all, bool transposed = false) const {
    return {all.data() + tile.first_key, problem_.key_width(), transposed, problem_.head_size};
  }

  template <class U>
  static Operand<U> at_scores(const Tile& tile, DeviceSpan<U> scores, bool transposed = false) {
    return {scores.data(), tile.keys, transposed, tile.queries * tile.keys};
  }

  B& backend_;
  Blas& blas_;
  AttentionProblem problem_;
  Index most_rows_;
};

}  // namespace dlpar::detail::gpu
