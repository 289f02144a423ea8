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
#include <dlpar/backend/variance.hpp>
#include <dlpar/nn/layers/sample_groups.hpp>

namespace dlpar::detail {

template <Backend B>
class BatchStatistics {
  using T = typename B::Scalar;

 public:
  /// Of its memory.
  static Index size(const SampleGroups& groups, Index channels) {
    return GroupSums<B>::size(groups, 3 * channels) + 3 * groups.blocks() * channels;
  }

  BatchStatistics(B& backend, const SampleGroups& groups, Index channels, Values<B> memory)
      : backend_(backend),
        groups_(groups),
        channels_(channels),
        rough_means_(groups, channels, memory),
        moments_(groups, 2 * channels, memory.subspan(GroupSums<B>::size(groups, channels))),
        typical_(
            memory.subspan(GroupSums<B>::size(groups, 3 * channels), groups.blocks() * channels)),
        sums_(memory.subspan(size(groups, channels) - 2 * typical_.size(), 2 * typical_.size())) {}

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
    groups_.for_each_part([&](GroupPart part) {
      backend_.sum_columns(blocks_of(part), RoughMean{blocks(part)}, rough_means_.of_part(part));
    });
    rough_means_.add_up(backend_, sum_over_workers);
    groups_.for_each_part([&](GroupPart part) {
      backend_.sum_columns(blocks_of(part),
                           Moments{blocks(part), rough_means_.of_group(part.group)},
                           moments_.of_part(part));
    });
    moments_.add_up(backend_, sum_over_workers);
    for (Index group = 0; group < groups_.count(); ++group)
      backend_.for_each(channels_,
                        Finish{rough_means_.of_group(group), mean(group), variance(group)});
  }

  Values<B> mean(Index group) const { return moments_.of_group(group).first(channels_); }
  Values<B> variance(Index group) const { return moments_.of_group(group).subspan(channels_); }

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

  /// What the survey has found in one part. A cell's row is a block.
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
  Stack blocks_of(GroupPart part) const { return {1, groups_.blocks_of(part).size(), channels_}; }

  Blocks blocks(GroupPart part) const {
    const Index first = groups_.blocks_of(part).begin * channels_;
    return {typical_.subspan(first), sums_.subspan(2 * first), channels_,
            groups_.own_rows(part).size(), 1 / static_cast<T>(groups_.all_rows(part.group))};
  }

  B& backend_;
  SampleGroups groups_;
  Index channels_;
  GroupSums<B> rough_means_;  // [channel]
  GroupSums<B> moments_;      // [2][channel]
  Values<B> typical_;         // [block][channel]
  Values<B> sums_;            // [block][2][channel]
};

}  // namespace dlpar::detail
