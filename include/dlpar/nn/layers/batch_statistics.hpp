// The mean and variance of each channel, over the samples of all workers, from one look at the
// data.
//
// Each block of rows sums the distance from a typical value of its own, and that distance's square.
// The corrected two-pass algorithm (Chan, Golub and LeVeque, 1983) then runs on the blocks: a rough
// mean first, and then the means of the distance from it and of its square. Neither a large mean
// nor an untypical pixel can drown the variance.
#pragma once

#include <algorithm>
#include <array>

#include <dlpar/backend/long_sum.hpp>
#include <dlpar/graph/row_stage.hpp>
#include <dlpar/nn/layers/variance.hpp>

namespace dlpar::detail {

/// Equal blocks of one group.
struct BlockStack {
  Index group;
  Index first;  ///< The number of the first block.
  Range rows;
  Stack stack;
};

/// The groups into which the samples of all workers fall. This worker's rows in each group are cut
/// into blocks, of which the last may be short.
struct SampleGroups {
  Index size;
  Index total;
  Range own;
  Index pixels;

  Index count() const { return ceil_div(total, size); }
  Index all_rows(Index group) const { return piece(group * size, size, total).size() * pixels; }

  Range own_rows(Index group) const {
    const auto row_of = [&](Index sample) {
      return (std::clamp(sample, own.begin, own.end) - own.begin) * pixels;
    };
    return {row_of(group * size), row_of((group + 1) * size)};
  }

  /// Not every number below this is a block's.
  Index blocks() const { return own.size() * pixels / block_rows + count(); }

  Range blocks_of(Index group) const {
    const Index first = own_rows(group).begin / block_rows + group;
    return {first, first + ceil_div(own_rows(group).size(), block_rows)};
  }

  void for_each_in(Range rows, FunctionRef<void(Index group, Range own)> task) const {
    for (Index row = rows.begin, group = (own.begin + row / pixels) / size; row < rows.end;
         ++group) {
      const Range common = overlap(rows, own_rows(group));
      task(group, common);
      row = common.end;
    }
  }

  /// For the blocks whose last row is among those.
  void for_each_stack_ending_in(Range rows, Index columns,
                                FunctionRef<void(const BlockStack&)> task) const {
    for_each_in(rows, [&](Index group, Range some) {
      const Range all = own_rows(group);
      const auto whole = [&](Index row) { return (row - all.begin) / block_rows * block_rows; };
      const Range done{whole(some.begin), some.end == all.end ? all.size() : whole(some.end)};
      for_each_stack(done, block_rows, columns, [&](Range run, const Stack& stack) {
        task({group,
              blocks_of(group).begin + run.begin / block_rows,
              {all.begin + run.begin, all.begin + run.end},
              stack});
      });
    });
  }
};

template <Backend B>
class BatchStatistics {
  using T = typename B::Scalar;

 public:
  /// Of its memory.
  static Index size(const SampleGroups& groups, Index channels) {
    return 3 * (groups.count() + groups.blocks()) * channels;
  }

  BatchStatistics(B& backend, const SampleGroups& groups, Index channels, Values<B> memory)
      : backend_(backend),
        groups_(groups),
        channels_(channels),
        rough_means_(memory.first(groups.count() * channels)),
        moments_(memory.subspan(rough_means_.size(), 2 * rough_means_.size())),
        typical_(memory.subspan(3 * rough_means_.size(), groups.blocks() * channels)),
        sums_(memory.subspan(3 * rough_means_.size() + typical_.size(), 2 * typical_.size())) {}

  /// Those rows of `x` are ready, and so are all before them.
  void survey(ConstValues<B> x, Range rows) const {
    groups_.for_each_stack_ending_in(rows, channels_, [&](const BlockStack& blocks) {
      const Stack& stack = blocks.stack;
      const ConstValues<B> own = x.subspan(blocks.rows.begin * channels_);
      const Values<B> typical = typical_.subspan(blocks.first * channels_);
      backend_.for_each_cell({1, stack.matrices, channels_},
                             PickTypical{own, typical, stack.rows, channels_});
      backend_.sum_columns(
          stack, Distance{own, typical, channels_},
          sums_.subspan(2 * blocks.first * channels_, 2 * stack.matrices * channels_));
    });
  }

  /// Collective, after all rows have been surveyed.
  void conclude(const std::function<void(Values<B>)>& sum_over_workers) const {
    for (Index group = 0; group < groups_.count(); ++group)
      backend_.sum_columns(blocks_of(group), RoughMean{blocks(group)}, rough_mean(group));
    sum_over_workers(rough_means_);
    for (Index group = 0; group < groups_.count(); ++group) {
      backend_.sum_columns(blocks_of(group), Moments{blocks(group), rough_mean(group)},
                           moments_.subspan(2 * group * channels_, 2 * channels_));
    }
    sum_over_workers(moments_);
    for (Index group = 0; group < groups_.count(); ++group)
      backend_.for_each(channels_, Finish{rough_mean(group), mean(group), variance(group)});
  }

  Values<B> mean(Index group) const { return moments_.subspan(2 * group * channels_, channels_); }
  Values<B> variance(Index group) const {
    return moments_.subspan((2 * group + 1) * channels_, channels_);
  }

  /// The median of a block's first, middle and last value.
  struct PickTypical {
    ConstValues<B> x;
    Values<B> typical;
    Index rows;
    Index channels;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Index start = c.row * rows * channels + c.column;
      const T first = x[start];
      const T middle = x[start + rows / 2 * channels];
      const T last = x[start + (rows - 1) * channels];
      const T low = first < middle ? first : middle;
      const T high = middle < first ? first : middle;
      const T capped = high < last ? high : last;
      typical[c.index] = low < capped ? capped : low;
    }
  };

  struct Distance {
    static constexpr bool is_compute_bound = true;
    ConstValues<B> x;
    ConstValues<B> typical;
    Index channels;
    DLPAR_HOST_DEVICE std::array<T, 2> operator()(Cell c) const {
      const T distance = x[c.index] - typical[c.matrix * channels + c.column];
      return {distance, distance * distance};
    }
  };

  /// What the survey has found in one group. A cell's row is a block.
  struct Blocks {
    ConstValues<B> typical;
    ConstValues<B> sums;
    Index channels;
    Index own_rows;
    T share;  ///< Of one row in the group.

    DLPAR_HOST_DEVICE T weight(Cell c) const {
      const Index left = own_rows - c.row * block_rows;
      return share * static_cast<T>(static_cast<int>(left < block_rows ? left : block_rows));
    }
    DLPAR_HOST_DEVICE T moment(Cell c, Index part) const {
      return share * sums[(2 * c.row + part) * channels + c.column];
    }
  };

  struct RoughMean {
    Blocks b;
    DLPAR_HOST_DEVICE std::array<T, 1> operator()(Cell c) const {
      return {b.weight(c) * b.typical[c.index] + b.moment(c, 0)};
    }
  };

  struct Moments {
    Blocks b;
    ConstValues<B> rough_mean;
    DLPAR_HOST_DEVICE std::array<T, 2> operator()(Cell c) const {
      const T shift = b.typical[c.index] - rough_mean[c.column];
      const T distance = b.weight(c) * shift + b.moment(c, 0);
      return {distance, b.moment(c, 1) + shift * (distance + b.moment(c, 0))};
    }
  };

  struct Finish {
    ConstValues<B> rough_mean;
    Values<B> distance_to_mean;
    Values<B> square_to_variance;
    DLPAR_HOST_DEVICE void operator()(Index c) const {
      square_to_variance[c] = variance_from(distance_to_mean[c], square_to_variance[c]);
      distance_to_mean[c] += rough_mean[c];
    }
  };

 private:
  Stack blocks_of(Index group) const { return {1, groups_.blocks_of(group).size(), channels_}; }
  Values<B> rough_mean(Index group) const {
    return rough_means_.subspan(group * channels_, channels_);
  }

  Blocks blocks(Index group) const {
    const Index first = groups_.blocks_of(group).begin * channels_;
    return {typical_.subspan(first), sums_.subspan(2 * first), channels_,
            groups_.own_rows(group).size(), 1 / static_cast<T>(groups_.all_rows(group))};
  }

  B& backend_;
  SampleGroups groups_;
  Index channels_;
  Values<B> rough_means_;  // [group][channel]
  Values<B> moments_;      // [group][2][channel]
  Values<B> typical_;      // [block][channel]
  Values<B> sums_;         // [block][2][channel]
};

}  // namespace dlpar::detail
