// With z = (x - mean) / sqrt(variance + eps), and means over a group's samples and pixels:
//
//   y = weight z + bias        dx = weight (dy - mean(dy) - z mean(dy z)) / sqrt(variance + eps)
//
// Each pass reads the activations twice: for each sample's sums, and to write its result. All
// between works on a few numbers for each sample and channel.
#pragma once

#include <cmath>

#include <dlpar/nn/relu.hpp>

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
        momentum_(static_cast<T>(momentum)),
        eps_(static_cast<T>(eps)),
        relu_(setup.epilogue.relu) {}

  Needs prepare(const Workload& workload) override {
    const Index scratch = 2 * (workload.samples + groups_of(workload).count()) * channels_;
    return {2 * workload.samples * channels_, scratch, scratch, true, false};
  }

  void forward(const Pass<B>& pass) override {
    const Normaliser normaliser = normaliser_of(pass);
    const Stack per_sample{1, pass.samples, channels_};
    if (measures(pass.workload)) {
      const Moments moments = measure(pass);
      backend_.for_each(
          channels_, Track{moments, parameters_[2].statistic, parameters_[3].statistic, momentum_});
      backend_.for_each_cell(per_sample, Deal{moments.means, moments.variances, moments.groups,
                                              normaliser.statistics, eps_});
    } else {
      const SampleGroups one{pass.samples, pass.samples, {0, pass.samples}};
      backend_.for_each_cell(per_sample, Deal{parameters_[2].values, parameters_[3].values, one,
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
      const Pairs<B> means{group_scratch(pass), channels_};
      backend_.for_each_cell({groups.count(), 2, channels_},
                             AverageGroup{sums, groups, pixels_, means});
      sum_over_workers_(means.values);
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

  /// Squares are summed about each sample's first pixel, so that a large mean does not drown them.
  struct Moments {
    ConstValues<B> x;
    Index pixels;
    Pairs<B> sums;
    SampleGroups groups;
    Values<B> means;
    Values<B> variances;

    DLPAR_HOST_DEVICE T origin(Index sample, Index channel) const {
      return x[sample * pixels * sums.channels + channel];
    }
    DLPAR_HOST_DEVICE T offset(Index sample, Index channel) const {
      return sums(sample, 0, channel) / static_cast<T>(pixels);
    }
    DLPAR_HOST_DEVICE std::array<T, 2> operator()(Cell c) const {
      const T distance = x[c.index] - origin(c.matrix, c.column);
      return {distance, distance * distance};
    }
  };

  /// This worker's term of it. Likewise the next.
  struct GroupMean {
    Moments m;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Range own = m.groups.own_in(c.row);
      T sum = 0;
      for (Index n = own.begin; n < own.end; ++n)
        sum += m.origin(n, c.column) + m.offset(n, c.column);
      m.means[c.index] = sum / static_cast<T>(m.groups.all_in(c.row).size());
    }
  };

  struct GroupVariance {
    Moments m;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Range own = m.groups.own_in(c.row);
      T sum = 0;
      for (Index n = own.begin; n < own.end; ++n) {
        const T offset = m.offset(n, c.column);
        const T within = m.sums(n, 1, c.column) / static_cast<T>(m.pixels) - offset * offset;
        const T between = m.origin(n, c.column) - m.means[c.index] + offset;
        sum += (within < 0 ? T{} : within) + between * between;
      }
      m.variances[c.index] = sum / static_cast<T>(m.groups.all_in(c.row).size());
    }
  };

  /// The running variance is unbiased, so a single value says nothing about it.
  struct Track {
    Moments m;
    Values<B> mean;
    Values<B> variance;
    T momentum;
    DLPAR_HOST_DEVICE void operator()(Index channel) const {
      for (Index group = 0; group < m.groups.count(); ++group) {
        const Index i = group * m.sums.channels + channel;
        const auto count = static_cast<T>(m.groups.all_in(group).size() * m.pixels);
        mean[channel] += momentum * (m.means[i] - mean[channel]);
        if (count > 1)
          variance[channel] +=
              momentum * (m.variances[i] * count / (count - 1) - variance[channel]);
      }
    }
  };

  struct Deal {
    ConstValues<B> means;
    ConstValues<B> variances;
    SampleGroups groups;
    Pairs<B> statistics;
    T eps;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Index i = groups.of(c.row) * statistics.channels + c.column;
      statistics(c.row, 0, c.column) = means[i];
      statistics(c.row, 1, c.column) = 1 / std::sqrt(variances[i] + eps);
    }
  };

  struct Forward {
    Normaliser normaliser;
    Values<B> y;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const T value = normaliser.y(c);
      y[c.index] = value < normaliser.floor ? normaliser.floor : value;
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
      T of_bias = 0;
      T of_weight = 0;
      for (Index n = 0; n < samples; ++n) {
        of_bias += sums(n, 0, channel);
        of_weight += sums(n, 1, channel);
      }
      if (!weight_gradient.empty()) weight_gradient[channel] = of_weight;
      if (!bias_gradient.empty()) bias_gradient[channel] = of_bias;
    }
  };

  struct AverageGroup {
    Pairs<B> sums;
    SampleGroups groups;
    Index pixels;
    Pairs<B> means;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Range own = groups.own_in(c.matrix);
      T sum = 0;
      for (Index n = own.begin; n < own.end; ++n) sum += sums(n, c.row, c.column);
      means.values[c.index] = sum / static_cast<T>(groups.all_in(c.matrix).size() * pixels);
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
            parameters_[1].values, floor_of<T>(relu_)};
  }

  /// Collective.
  Moments measure(const Pass<B>& pass) {
    const SampleGroups groups = groups_of(pass.workload);
    const Stack per_group{1, groups.count(), channels_};
    const Moments moments{pass.input,
                          pixels_,
                          Pairs<B>{sample_scratch(pass), channels_},
                          groups,
                          group_scratch(pass).first(per_group.size()),
                          group_scratch(pass).subspan(per_group.size())};
    backend_.sum_columns(cells_of(pass), moments, moments.sums.values);
    backend_.for_each_cell(per_group, GroupMean{moments});
    sum_over_workers_(moments.means);
    backend_.for_each_cell(per_group, GroupVariance{moments});
    sum_over_workers_(moments.variances);
    return moments;
  }

  B& backend_;
  std::function<void(Values<B>)> sum_over_workers_;
  std::span<const Parameter<B>> parameters_;
  Index pixels_;
  Index channels_;
  Index group_;
  T momentum_;
  T eps_;
  bool relu_;
};

}  // namespace dlpar::detail
