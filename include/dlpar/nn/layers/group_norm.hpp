// With z = (x - mean) / sqrt(variance + eps), g = weight dy, and means over a sample's group:
//
//   y = weight z + bias        dx = (g - mean(g) - z mean(g z)) / sqrt(variance + eps)
//
// Sums are taken for each channel, and then over the channels of a group. What follows from them is
// spread over the channels again, so that the loops over pixels know nothing of groups.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <vector>

#include <dlpar/backend/long_sum.hpp>
#include <dlpar/core/math.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>
#include <dlpar/graph/stage.hpp>
#include <dlpar/nn/layers/variance.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
class GroupNormStage final : public Stage<B> {
  using T = typename B::Scalar;

 public:
  GroupNormStage(const StageSetup<B>& setup, Index groups, double eps)
      : backend_(setup.backend),
        parameters_(setup.parameters),
        channels_(setup.input[0]),
        pixels_(rows_in(setup.input)),
        groups_(groups),
        at_once_(std::max<Index>(4 * backend_.elements_at_once() / setup.input.elements(), 1)),
        eps_(static_cast<T>(eps)) {}

  Needs prepare(const Workload& workload) override {
    const Index pairs = 2 * workload.samples * channels_;
    return {.saved = pairs,
            .forward_scratch = pairs,
            .backward_scratch = 2 * pairs,
            .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    for_each_run(pass, [&](Range run, const Samples& own) {
      const Values<B> sums = pairs_in(pass.scratch, run);
      // The corrected two-pass algorithm: the distances from a rough mean show its rounding error.
      backend_.sum_columns(stack_of(run), CellValue<ConstValues<B>>{own.x},
                           sums.first(run.size() * channels_));
      backend_.for_each(run.size() * groups_, RoughMean{own, sums});
      backend_.sum_columns(stack_of(run), Distances{own}, sums);
      backend_.for_each(run.size() * groups_, Finish{own, sums, eps_});
      backend_.for_each_cell(stack_of(run),
                             Forward{own, parameters_[1].values, from(run, pass.output)});
    });
  }

  void backward(const Pass<B>& pass) override {
    const Values<B> sums = pass.scratch.first(2 * pass.samples * channels_);
    for_each_run(pass, [&](Range run, const Samples& own) {
      const ConstValues<B> dy = from(run, pass.output_gradient);
      backend_.sum_columns(stack_of(run), Terms{own, dy}, pairs_in(sums, run));
      if (pass.input_gradient.empty()) return;
      const Values<B> slopes = pairs_in(pass.scratch.subspan(sums.size()), run);
      backend_.for_each(run.size() * groups_, MeanSlopes{own, pairs_in(sums, run), slopes});
      backend_.for_each_cell(stack_of(run),
                             Backward{own, dy, slopes, from(run, pass.input_gradient)});
    });
    for (const Index p : {0, 1})
      SumOfBlocks<B>::into(backend_, parameters_[p].gradient, sums, p, 2);
  }

  /// Statistics and sums are [sample][2][channel].
  struct Samples {
    ConstValues<B> x;
    ConstValues<B> weight;
    Values<B> statistics;  ///< Means, and one over the deviations.
    Index channels;
    Index in_group;
    T share;  ///< One over the values of a group.

    DLPAR_HOST_DEVICE Index place(Cell c) const { return 2 * c.matrix * channels + c.column; }
    DLPAR_HOST_DEVICE T centred(Cell c) const { return x[c.index] - statistics[place(c)]; }
    DLPAR_HOST_DEVICE T scale(Cell c) const { return statistics[place(c) + channels]; }
    /// Of a group's first channel, where groups are counted through all samples.
    DLPAR_HOST_DEVICE Index place(Index group) const {
      return group * in_group + group * in_group / channels * channels;
    }

    DLPAR_HOST_DEVICE T mean(ConstValues<B> sums, Index first, bool is_weighted = false) const {
      Wide<T> sum = 0;
      const Index channel = first % channels;
      for (Index i = 0; i < in_group; ++i)
        sum += sums[first + i] * (is_weighted ? weight[channel + i] : T{1});
      return static_cast<T>(sum) * share;
    }
    DLPAR_HOST_DEVICE void spread(Values<B> to, Index first, T value) const {
      for (Index i = 0; i < in_group; ++i) to[first + i] = value;
    }
  };

  struct RoughMean {
    Samples own;
    ConstValues<B> sums;
    DLPAR_HOST_DEVICE void operator()(Index group) const {
      own.spread(own.statistics, own.place(group), own.mean(sums, group * own.in_group));
    }
  };

  struct Distances {
    Samples own;
    DLPAR_HOST_DEVICE std::array<T, 2> operator()(Cell c) const {
      return {own.centred(c), own.centred(c) * own.centred(c)};
    }
  };

  struct Finish {
    Samples own;
    ConstValues<B> sums;
    T eps;
    DLPAR_HOST_DEVICE void operator()(Index group) const {
      const Index first = own.place(group);
      const T distance = own.mean(sums, first);
      const T variance = variance_from(distance, own.mean(sums, first + own.channels));
      own.spread(own.statistics, first, own.statistics[first] + distance);
      own.spread(own.statistics, first + own.channels, 1 / math::sqrt(variance + eps));
    }
  };

  struct Forward {
    Samples own;
    ConstValues<B> bias;
    Values<B> y;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      y[c.index] = own.weight[c.column] * (own.centred(c) * own.scale(c)) + bias[c.column];
    }
  };

  /// Of the gradients of the weight and the bias.
  struct Terms {
    Samples own;
    ConstValues<B> dy;
    std::array<const T*, 2> streams() const { return {own.x.data(), dy.data()}; }
    DLPAR_HOST_DEVICE std::array<T, 2> operator()(Cell c) const {
      return {dy[c.index] * (own.centred(c) * own.scale(c)), dy[c.index]};
    }
  };

  struct MeanSlopes {
    Samples own;
    ConstValues<B> sums;
    Values<B> slopes;
    DLPAR_HOST_DEVICE void operator()(Index group) const {
      const Index first = own.place(group);
      own.spread(slopes, first, own.mean(sums, first, true));
      own.spread(slopes, first + own.channels, own.mean(sums, first + own.channels, true));
    }
  };

  struct Backward {
    Samples own;
    ConstValues<B> dy;
    ConstValues<B> slopes;
    Values<B> dx;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const T z = own.centred(c) * own.scale(c);
      dx[c.index] = own.scale(c) * (own.weight[c.column] * dy[c.index] -
                                    slopes[own.place(c) + own.channels] - z * slopes[own.place(c)]);
    }
  };

 private:
  /// A few samples at a time, which then stay in cache.
  template <std::invocable<Range, Samples> Task>
  void for_each_run(const Pass<B>& pass, const Task& task) const {
    const Index in_group = channels_ / groups_;
    for (Index first = 0; first < pass.samples; first += at_once_) {
      const Range run = piece(first, at_once_, pass.samples);
      task(run, Samples{from(run, pass.input), parameters_[0].values, pairs_in(pass.saved, run),
                        channels_, in_group, 1 / static_cast<T>(in_group * pixels_)});
    }
  }

  Stack stack_of(Range run) const { return {run.size(), pixels_, channels_}; }
  Values<B> pairs_in(Values<B> all, Range run) const {
    return all.subspan(2 * run.begin * channels_, 2 * run.size() * channels_);
  }
  template <class Span>
  Span from(Range run, const Span& all) const {
    return all.subspan(run.begin * pixels_ * channels_);
  }

  B& backend_;
  std::span<const Parameter<B>> parameters_;
  Index channels_;
  Index pixels_;
  Index groups_;
  Index at_once_;
  T eps_;
};

}  // namespace detail

/// PyTorch's `GroupNorm`, on images or flat samples. With a group for each channel it is its
/// `InstanceNorm2d` with `affine`.
struct GroupNorm {
  static constexpr std::string_view name = "GroupNorm";
  static constexpr Divisible divisible = Divisible::samples_suffice;

  Index groups = 0;
  double eps = 1e-5;

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() != 1 && input.rank() != 3)
      throw ShapeError("it needs an image or a flat input");
    if (groups < 1 || input[0] % groups != 0) throw ShapeError("groups must divide the channels");
    if (input.elements() == groups) throw ShapeError("a group of one value has no variance");
    if (!(eps > 0)) throw ShapeError("eps must be positive");
    return input;
  }

  static constexpr std::vector<ParameterSpec> parameters(const Shape& input) {
    return detail::scale_and_shift(input[0]);
  }
  static constexpr Index flops(const Shape& input) { return 7 * input.elements(); }
  std::string settings() const { return detail::list_settings({{"groups", groups}, {"eps", eps}}); }
  void list_fields(detail::FieldsOf<GroupNorm> field) { field("groups", groups)("eps", eps); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::GroupNormStage<B>>(setup, groups, eps);
  }
};

}  // namespace dlpar
