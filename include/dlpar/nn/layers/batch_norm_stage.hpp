// `BatchNorm` for a back end with caches; backend/batch_norm.hpp has the formulas.
//
// Each pass surveys its rows, which can happen while the layer beside it has them in cache, and
// then finishes them.
#pragma once

#include <dlpar/backend/batch_norm.hpp>
#include <dlpar/backend/clamp.hpp>
#include <dlpar/core/math.hpp>
#include <dlpar/nn/layers/batch_statistics.hpp>

namespace dlpar::detail {

template <Backend B>
class BatchNormStage final : public RowStage<B> {
  using T = typename B::Scalar;
  using RowStage<B>::backend_, RowStage<B>::width_, RowStage<B>::part;

 public:
  BatchNormStage(const StageSetup<B>& setup, Index group, double momentum, double eps)
      : RowStage<B>(setup),
        sum_over_workers_(setup.sum_over_workers),
        parameters_(setup.parameters),
        group_(group),
        momentum_(momentum),
        eps_(static_cast<T>(eps)),
        clamp_(Clamp<T>::of(setup.epilogue)) {}

  Needs prepare(const Workload& workload) override {
    const SampleGroups groups = groups_of(workload);
    const Index of_groups = groups.count() * width_;
    return {.saved = 3 * of_groups,
            .forward_scratch = measures(workload) ? BatchStatistics<B>::size(groups, width_) : 0,
            .backward_scratch = 2 * (groups.parts() + groups.blocks()) * width_ +
                                GroupSums<B>::size(groups, 2 * width_),
            .reads_output = false,
            .surveys = workload.mode == Mode::training};
  }

  /// Of one group, for each channel.
  struct Normaliser {
    Values<B> mean;
    Values<B> scale;  ///< 1 / sqrt(variance + eps)
    Values<B> gain;   ///< That times the weight.
    ConstValues<B> bias;
    Clamp<T> clamp;

    DLPAR_HOST_DEVICE T y(T centred, Index c) const { return gain[c] * centred + bias[c]; }
  };

  struct SetNormaliser {
    Normaliser n;
    ConstValues<B> mean;
    ConstValues<B> variance;
    ConstValues<B> weight;
    T eps;
    DLPAR_HOST_DEVICE void operator()(Index c) const {
      n.mean[c] = mean[c];
      n.scale[c] = 1 / math::sqrt(variance[c] + eps);
      n.gain[c] = weight[c] * n.scale[c];
    }
  };

  struct Track {
    ConstValues<B> mean;
    ConstValues<B> variance;
    RunningStatistics<T> running;
    T count;

    DLPAR_HOST_DEVICE void operator()(Index c) const {
      running.track(c, mean[c], variance[c], count);
    }
  };

  struct Forward {
    static constexpr bool is_compute_bound = true;
    Normaliser n;
    ConstValues<B> x;
    Values<B> y;
    std::array<const T*, 2> streams() const { return {x.data(), y.data()}; }
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      n.clamp.set(y[c.index], n.y(x[c.index] - n.mean[c.column], c.column));
    }
  };

  /// dy before any ReLU, and that times z.
  struct Slopes {
    static constexpr bool is_compute_bound = true;
    Normaliser n;
    ConstValues<B> x;
    ConstValues<B> dy;
    std::array<const T*, 2> streams() const { return {x.data(), dy.data()}; }
    DLPAR_HOST_DEVICE T centred(Cell c) const { return x[c.index] - n.mean[c.column]; }
    DLPAR_HOST_DEVICE T z(Cell c) const { return centred(c) * n.scale[c.column]; }
    DLPAR_HOST_DEVICE T slope(Cell c) const {
      return n.clamp.through(n.y(centred(c), c.column), dy[c.index]);
    }
    DLPAR_HOST_DEVICE std::array<T, 2> operator()(Cell c) const {
      const T own = slope(c);
      return {own, own * z(c)};
    }
  };

  struct Backward {
    static constexpr bool is_compute_bound = true;
    Slopes slopes;
    ConstValues<B> mean_slope;
    ConstValues<B> mean_slope_times_z;
    Values<B> dx;
    std::array<const T*, 2> streams() const { return slopes.streams(); }
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      dx[c.index] = slopes.n.gain[c.column] * (slopes.slope(c) - mean_slope[c.column] -
                                               slopes.z(c) * mean_slope_times_z[c.column]);
    }
  };

 private:
  void survey_input(const Pass<B>& pass, Range rows) override {
    if (measures(pass.workload)) statistics_of(pass).survey(pass.input, rows);
  }

  /// Collective.
  void begin_forward(const Pass<B>& pass) override {
    if (!measures(pass.workload)) return set(pass, 0, parameters_[2].values, parameters_[3].values);
    const SampleGroups groups = groups_of(pass.workload);
    const BatchStatistics<B> statistics = statistics_of(pass);
    statistics.conclude(sum_over_workers_);
    const bool comes_in_pairs = groups.chunk > 0 ? group_ == 2 : groups.size == 2;
    for (Index group = 0; group < groups.count(); ++group) {
      set(pass, group, statistics.mean(group), statistics.variance(group));
      backend_.for_each(width_, Track{statistics.mean(group),
                                      statistics.variance(group),
                                      {parameters_[2].statistic.data(),
                                       parameters_[3].statistic.data(), momentum_, comes_in_pairs},
                                      static_cast<T>(groups.all_rows(group))});
    }
  }

  void forward_rows(const Pass<B>& pass, Range rows) override {
    groups_of(pass.workload).for_each_in(rows, [&](GroupPart some, Range own) {
      backend_.for_each_cell(
          {1, own.size(), width_},
          Forward{normaliser(pass, some.group), part(pass.input, own), part(pass.output, own)});
    });
  }

  // The backward pass's scratch has the two sums of `Slopes` for each part, then those for
  // each block, and then their means.

  void survey_gradient(const Pass<B>& pass, Range rows) override {
    const SampleGroups groups = groups_of(pass.workload);
    groups.for_each_stack_ending_in(rows, width_, [&](const BlockStack& blocks) {
      backend_.sum_columns(blocks.stack, slopes(pass, blocks.group, blocks.rows),
                           pairs(pass, groups.parts() + blocks.first, blocks.stack.matrices));
    });
  }

  /// Collective.
  void begin_backward(const Pass<B>& pass) override {
    const SampleGroups groups = groups_of(pass.workload);
    groups.for_each_part([&](GroupPart some) {
      const Range blocks = groups.blocks_of(some);
      SumOfBlocks<B>::into(backend_, pairs(pass, some.number()),
                           pairs(pass, groups.parts() + blocks.begin, blocks.size()), 0, 1);
    });
    const Range chunks = groups.chunks_in(groups.own);
    for (Index i = 0; i < chunks.size(); ++i) {
      const Range parts = groups.parts_of_chunk(chunks.begin + i);
      const Values<B> sums = pairs(pass, parts.begin, parts.size());
      SumOfBlocks<B>::into(backend_, part(parameters_[1].gradient, {i, i + 1}), sums, 0, 2);
      SumOfBlocks<B>::into(backend_, part(parameters_[0].gradient, {i, i + 1}), sums, 1, 2);
    }

    const GroupSums<B> means = means_of(pass, groups);
    if (!measures(pass.workload)) return zero(backend_, means.of_group(0));
    backend_.copy_rows(1, std::ssize(means.of_parts()), pass.scratch, 0, means.of_parts(), 0);
    groups.for_each_part([&](GroupPart some) {
      backend_.for_each(
          2 * width_,
          ScaleBy<Values<B>>{means.of_part(some), 1 / static_cast<T>(groups.all_rows(some.group))});
    });
    means.add_up(backend_, sum_over_workers_);
  }

  void backward_rows(const Pass<B>& pass, Range rows) override {
    if (pass.input_gradient.empty()) return;
    const SampleGroups groups = groups_of(pass.workload);
    groups.for_each_in(rows, [&](GroupPart some, Range own) {
      const Values<B> means = means_of(pass, groups).of_group(some.group);
      backend_.for_each_cell({1, own.size(), width_},
                             Backward{slopes(pass, some.group, own), means, means.subspan(width_),
                                      part(pass.input_gradient, own)});
    });
  }

  bool measures(const Workload& workload) const {
    return workload.mode == Mode::training && !parameters_[2].statistic.empty() &&
           !parameters_[3].statistic.empty();
  }

  SampleGroups groups_of(const Workload& workload) const {
    const Index all = std::max<Index>(workload.total, 1);
    if (!measures(workload) && workload.chunk == 0)
      return {workload.samples + 1, workload.samples + 1, {0, workload.samples}, this->pixels_};
    return {group_ > 0 && measures(workload) ? std::min(group_, all) : all,
            workload.total,
            {workload.first, workload.first + workload.samples},
            this->pixels_,
            workload.chunk};
  }

  GroupSums<B> means_of(const Pass<B>& pass, const SampleGroups& groups) const {
    return {groups, 2 * width_,
            pass.scratch.subspan(2 * (groups.parts() + groups.blocks()) * width_)};
  }

  BatchStatistics<B> statistics_of(const Pass<B>& pass) const {
    return {backend_, groups_of(pass.workload), width_, pass.scratch};
  }

  Normaliser normaliser(const Pass<B>& pass, Index group) const {
    const auto row = [&](Index i) { return pass.saved.subspan((3 * group + i) * width_, width_); };
    return {row(0), row(1), row(2), parameters_[1].values, clamp_};
  }

  void set(const Pass<B>& pass, Index group, ConstValues<B> mean, ConstValues<B> variance) const {
    backend_.for_each(width_, SetNormaliser{normaliser(pass, group), mean, variance,
                                            parameters_[0].values, eps_});
  }

  Slopes slopes(const Pass<B>& pass, Index group, Range rows) const {
    return {normaliser(pass, group), part(pass.input, rows), part(pass.output_gradient, rows)};
  }

  Values<B> pairs(const Pass<B>& pass, Index first, Index count = 1) const {
    return pass.scratch.subspan(2 * first * width_, 2 * count * width_);
  }

  std::function<void(Values<B>)> sum_over_workers_;
  std::span<const Parameter<B>> parameters_;
  Index group_;
  double momentum_;
  T eps_;
  Clamp<T> clamp_;
};

}  // namespace dlpar::detail
