// With z = (x - mean) / sqrt(variance + eps), and means over a group's samples and pixels:
//
//   y = weight z + bias        dx = weight (dy - mean(dy) - z mean(dy z)) / sqrt(variance + eps)
//
// The statistics come from the corrected two-pass algorithm (Chan, Golub and LeVeque, 1983): a
// rough mean first, and then the means of the distance from it and of that distance's square.
// Neither a large mean nor an untypical pixel can then drown the variance.
#pragma once

#include <cmath>

#include <dlpar/backend/long_sum.hpp>
#include <dlpar/nn/layers/relu.hpp>
#include <dlpar/nn/layers/variance.hpp>

namespace dlpar::detail {

/// Two numbers for each channel of each sample or group: [item][part][channel].
template <Backend B>
struct Pairs {
  Values<B> values;
  Index channels;

  DLPAR_HOST_DEVICE typename B::Scalar& operator()(Index item, Index part, Index channel) const {
    return values[(2 * item + part) * channels + channel];
  }
};

/// The groups into which the samples of all workers fall, and this worker's samples in them.
struct SampleGroups {
  Index size;
  Index total;
  Range own;

  constexpr Index count() const { return ceil_div(total, size); }
  constexpr Range all_in(Index group) const { return piece(group * size, size, total); }
  constexpr Index of(Index own_sample) const { return (own.begin + own_sample) / size; }
  /// Counted from its first.
  constexpr Range own_in(Index group) const {
    const Range common = overlap(all_in(group), own);
    return {common.begin - own.begin, common.end - own.begin};
  }
};

template <Backend B>
class BatchNormStage final : public Stage<B> {
  using T = typename B::Scalar;

 public:
  BatchNormStage(const StageSetup<B>& setup, Index group, double momentum, double eps)
      : backend_(setup.backend),
        sum_over_workers_(setup.sum_over_workers),
        parameters_(setup.parameters),
        pixels_(setup.input.without_first().elements()),
        channels_(setup.outputs.size()),
        group_(group),
        momentum_(momentum),
        eps_(static_cast<T>(eps)),
        floor_(floor_of<T>(setup.epilogue.relu)) {}

  Needs prepare(const Workload& workload) override {
    const Index of_samples = 2 * workload.samples * channels_;
    const Index of_groups = groups_of(workload).count() * channels_;
    return {of_samples, of_samples + 3 * of_groups, of_samples + 2 * of_groups, true, false};
  }

  void forward(const Pass<B>& pass) override {
    const Normaliser normaliser = normaliser_of(pass);
    const Stack per_sample{1, pass.samples, channels_};
    if (measures(pass.workload)) {
      const Moments moments = measure(pass);
      backend_.for_each_cell(per_sample, Deal{moments, normaliser.statistics, eps_});
      backend_.for_each(
          channels_, Track{moments, parameters_[2].statistic, parameters_[3].statistic, momentum_});
    } else {
      backend_.for_each_cell(per_sample, DealRunning{parameters_[2].values, parameters_[3].values,
                                                     normaliser.statistics, eps_});
    }
    backend_.for_each_cell(cells_of(pass), Forward{normaliser, pass.output});
  }

  void backward(const Pass<B>& pass) override {
    const Slopes slopes{normaliser_of(pass), pass.output_gradient};
    const Pairs<B> sums{sample_scratch(pass), channels_};
    backend_.sum_columns(cells_of(pass), slopes, sums.values);
    backend_.for_each(channels_, SumSamples{sums, pass.samples, parameters_[0].gradient,
                                            parameters_[1].gradient});
    if (measures(pass.workload)) {
      const SampleGroups groups = groups_of(pass.workload);
      const Pairs<B> means{group_scratch(pass).first(2 * groups.count() * channels_), channels_};
      average_groups(groups, 2 * channels_, sums.values, means.values);
      backend_.for_each_cell({pass.samples, 2, channels_}, CopyFromGroup{means, groups, sums});
    } else {
      zero(backend_, sums.values);
    }
    if (pass.input_gradient.empty()) return;
    backend_.for_each_cell(cells_of(pass), Backward{slopes, sums, pass.input_gradient});
  }

  struct Normaliser {
    ConstValues<B> x;
    Pairs<B> statistics;  ///< Of each sample's group: the mean, and 1 / sqrt(variance + eps).
    ConstValues<B> weight;
    ConstValues<B> bias;
    T floor;

    DLPAR_HOST_DEVICE T z(Cell c) const {
      return (x[c.index] - statistics(c.matrix, 0, c.column)) * statistics(c.matrix, 1, c.column);
    }
    DLPAR_HOST_DEVICE T y(Cell c) const { return weight[c.column] * z(c) + bias[c.column]; }
  };

  /// From the mean that `statistics` has so far, and its square.
  struct Distance {
    ConstValues<B> x;
    Pairs<B> statistics;
    DLPAR_HOST_DEVICE std::array<T, 2> operator()(Cell c) const {
      const T distance = x[c.index] - statistics(c.matrix, 0, c.column);
      return {distance, distance * distance};
    }
  };

  struct Moments {
    SampleGroups groups;
    Index pixels;
    Values<B> rough_means;  ///< [group][channel]
    Pairs<B> of_distance;   ///< The means of `Distance` in each group.

    DLPAR_HOST_DEVICE Index count(Index group) const {
      return groups.all_in(group).size() * pixels;
    }
    DLPAR_HOST_DEVICE T rough_mean(Index group, Index channel) const {
      return rough_means[group * of_distance.channels + channel];
    }
    DLPAR_HOST_DEVICE T mean(Index group, Index channel) const {
      return rough_mean(group, channel) + of_distance(group, 0, channel);
    }
    DLPAR_HOST_DEVICE T variance(Index group, Index channel) const {
      return variance_from(of_distance(group, 0, channel), of_distance(group, 1, channel));
    }
  };

  /// The running variance is unbiased, so a single value says nothing about it. It would also make
  /// the mean far noisier than whole groups do, unless those are only pairs.
  struct Track {
    Moments m;
    Values<B> mean;
    Values<B> variance;
    Wide<T> momentum;
    DLPAR_HOST_DEVICE void operator()(Index channel) const {
      for (Index group = 0; group < m.groups.count(); ++group) {
        const auto count = static_cast<T>(m.count(group));
        if (count > 1 || m.groups.size == 2) move(mean[channel], m.mean(group, channel));
        if (count > 1) move(variance[channel], m.variance(group, channel) * (count / (count - 1)));
      }
    }

    /// A step that is rounded away would leave the mean of a constant channel short for ever, by an
    /// amount that its vanishing variance magnifies.
    DLPAR_HOST_DEVICE void move(T& running, T measured) const {
      const auto moved = static_cast<T>((1 - momentum) * running + momentum * measured);
      running = moved == running && momentum > 0 ? std::nextafter(running, measured) : moved;
    }
  };

  struct DealRoughMean {
    Moments m;
    Pairs<B> statistics;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      statistics(c.row, 0, c.column) = m.rough_mean(m.groups.of(c.row), c.column);
    }
  };

  struct Deal {
    Moments m;
    Pairs<B> statistics;
    T eps;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Index group = m.groups.of(c.row);
      statistics(c.row, 0, c.column) = m.mean(group, c.column);
      statistics(c.row, 1, c.column) = 1 / std::sqrt(m.variance(group, c.column) + eps);
    }
  };

  struct DealRunning {
    ConstValues<B> mean;
    ConstValues<B> variance;
    Pairs<B> statistics;
    T eps;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      statistics(c.row, 0, c.column) = mean[c.column];
      statistics(c.row, 1, c.column) = 1 / std::sqrt(variance[c.column] + eps);
    }
  };

  struct Forward {
    Normaliser normaliser;
    Values<B> y;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      set_at_least(y[c.index], normaliser.y(c), normaliser.floor);
    }
  };

  /// dy before any ReLU, and that times z.
  struct Slopes {
    Normaliser normaliser;
    ConstValues<B> dy;
    DLPAR_HOST_DEVICE T slope(Cell c) const {
      const T given = dy[c.index];  // Read either way, or the loop is not vectorised.
      return normaliser.y(c) <= normaliser.floor ? T{} : given;
    }
    DLPAR_HOST_DEVICE std::array<T, 2> operator()(Cell c) const {
      const T own = slope(c);
      return {own, own * normaliser.z(c)};
    }
  };

  struct SumSamples {
    Pairs<B> sums;
    Index samples;
    Values<B> weight_gradient;
    Values<B> bias_gradient;
    DLPAR_HOST_DEVICE void operator()(Index channel) const {
      LongSum<T> of_bias;
      LongSum<T> of_weight;
      for (Index n = 0; n < samples; ++n) {
        of_bias.add(sums(n, 0, channel));
        of_weight.add(sums(n, 1, channel));
      }
      if (!weight_gradient.empty()) weight_gradient[channel] = of_weight.total();
      if (!bias_gradient.empty()) bias_gradient[channel] = of_bias.total();
    }
  };

  /// This worker's term of the means over each group.
  struct AverageGroup {
    ConstValues<B> sums;  ///< A row for each sample.
    Index width;
    SampleGroups groups;
    Index pixels;
    Values<B> means;  ///< A row for each group.
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Range own = groups.own_in(c.row);
      LongSum<T> sum;
      for (Index n = own.begin; n < own.end; ++n) sum.add(sums[n * width + c.column]);
      means[c.index] = sum.total() / static_cast<T>(groups.all_in(c.row).size() * pixels);
    }
  };

  struct CopyFromGroup {
    Pairs<B> of_groups;
    SampleGroups groups;
    Pairs<B> of_samples;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      of_samples.values[c.index] = of_groups(groups.of(c.matrix), c.row, c.column);
    }
  };

  struct Backward {
    Slopes slopes;
    Pairs<B> means;
    Values<B> dx;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Normaliser& n = slopes.normaliser;
      dx[c.index] =
          n.weight[c.column] * n.statistics(c.matrix, 1, c.column) *
          (slopes.slope(c) - means(c.matrix, 0, c.column) - n.z(c) * means(c.matrix, 1, c.column));
    }
  };

 private:
  bool measures(const Workload& workload) const {
    return workload.mode == Mode::training && !parameters_[2].statistic.empty() &&
           !parameters_[3].statistic.empty();
  }

  SampleGroups groups_of(const Workload& workload) const {
    const Index all = std::max<Index>(workload.total, 1);
    return {group_ > 0 ? std::min(group_, all) : all,
            workload.total,
            {workload.first, workload.first + workload.samples}};
  }

  Stack cells_of(const Pass<B>& pass) const { return {pass.samples, pixels_, channels_}; }
  Values<B> sample_scratch(const Pass<B>& pass) const {
    return pass.scratch.first(pass.saved.size());
  }
  Values<B> group_scratch(const Pass<B>& pass) const {
    return pass.scratch.subspan(pass.saved.size());
  }

  Normaliser normaliser_of(const Pass<B>& pass) const {
    return {pass.input, Pairs<B>{pass.saved, channels_}, parameters_[0].values,
            parameters_[1].values, floor_};
  }

  /// Collective: from `width` sums for each sample to as many means for each group.
  void average_groups(const SampleGroups& groups, Index width, ConstValues<B> sums,
                      Values<B> means) {
    backend_.for_each_cell({1, groups.count(), width},
                           AverageGroup{sums, width, groups, pixels_, means});
    sum_over_workers_(means);
  }

  /// Collective.
  Moments measure(const Pass<B>& pass) {
    const SampleGroups groups = groups_of(pass.workload);
    const Index of_groups = groups.count() * channels_;
    const Moments moments{groups,
                          pixels_,
                          group_scratch(pass).first(of_groups),
                          {group_scratch(pass).subspan(of_groups, 2 * of_groups), channels_}};
    const Values<B> sums = sample_scratch(pass);
    backend_.sum_columns(cells_of(pass), CellValue<ConstValues<B>>{pass.input},
                         sums.first(pass.samples * channels_));
    average_groups(groups, channels_, sums, moments.rough_means);

    const Pairs<B> statistics{pass.saved, channels_};
    backend_.for_each_cell({1, pass.samples, channels_}, DealRoughMean{moments, statistics});
    backend_.sum_columns(cells_of(pass), Distance{pass.input, statistics}, sums);
    average_groups(groups, 2 * channels_, sums, moments.of_distance.values);
    return moments;
  }

  B& backend_;
  std::function<void(Values<B>)> sum_over_workers_;
  std::span<const Parameter<B>> parameters_;
  Index pixels_;
  Index channels_;
  Index group_;
  double momentum_;
  T eps_;
  T floor_;
};

}  // namespace dlpar::detail
