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

#include <dlpar/backend/variance.hpp>
#include <dlpar/graph/stage.hpp>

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
        width_(row_width(setup.input)),
        rows_(setup.input.elements() / width_),
        groups_(groups),
        at_once_(std::max<Index>(4 * backend_.elements_at_once() / setup.input.elements(), 1)),
        eps_(static_cast<T>(eps)) {}

  Needs prepare(const Workload& workload) override {
    const Index each = workload.samples * width_;
    return {.saved = 2 * each + 2 * width_,
            .forward_scratch = 2 * each,
            .backward_scratch = 4 * each,
            .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    for (const Index p : {0, 1})
      backend_.copy_rows(width_ / channels_, channels_, parameters_[p].values, 0, repeated(pass, p),
                         channels_);
    for_each_run(pass, [&](Range run, const Samples& own) {
      const Values<B> sums = part(pass.scratch, run, 2);
      // The corrected two-pass algorithm: the distances from a rough mean show its rounding error.
      backend_.sum_columns(stack_of(run), CellValue<ConstValues<B>>{own.x},
                           sums.first(run.size() * width_));
      backend_.for_each(run.size() * groups_, RoughMean{own, sums});
      backend_.sum_columns(stack_of(run), Distances{own}, sums);
      backend_.for_each(run.size() * groups_, Finish{own, sums, eps_});
      backend_.for_each_cell(stack_of(run),
                             Forward{own, repeated(pass, 1), part(pass.output, run, rows_)});
    });
  }

  void backward(const Pass<B>& pass) override {
    const Values<B> sums = pass.scratch.first(2 * pass.samples * width_);
    for_each_run(pass, [&](Range run, const Samples& own) {
      const ConstValues<B> dy = part(pass.output_gradient, run, rows_);
      backend_.sum_columns(stack_of(run), Terms{own, dy}, part(sums, run, 2));
      if (pass.input_gradient.empty()) return;
      const Values<B> slopes = part(pass.scratch.subspan(sums.size()), run, 2);
      backend_.for_each(run.size() * groups_, MeanSlopes{own, part(sums, run, 2), slopes});
      backend_.for_each_cell(stack_of(run),
                             Backward{own, dy, slopes, part(pass.input_gradient, run, rows_)});
    });
    const Index pixels = width_ / channels_;
    for (const Index p : {0, 1}) {
      if (parameters_[p].gradient.empty()) continue;
      backend_.sum_columns({1, pass.samples * pixels, channels_},
                           OfParameter{sums, p, pixels, channels_}, parameters_[p].gradient);
    }
  }

  /// Sums and statistics are [sample][2][column].
  struct Samples {
    ConstValues<B> x;
    ConstValues<B> weight;
    Values<B> statistics;
    Index width;
    Index channels;
    Index groups;
    T share;  ///< One over the values of a group.

    DLPAR_HOST_DEVICE T& mean(Cell c) const { return statistics[in_pair(0, c)]; }
    DLPAR_HOST_DEVICE T& scale(Cell c) const { return statistics[in_pair(1, c)]; }
    DLPAR_HOST_DEVICE T centred(Cell c) const { return x[c.index] - mean(c); }
    DLPAR_HOST_DEVICE T z(Cell c) const { return centred(c) * scale(c); }
    DLPAR_HOST_DEVICE Index in_pair(Index which, Cell c) const {
      return (2 * c.matrix + which) * width + c.column;
    }

    /// Groups are counted through all samples.
    template <std::invocable<Cell> Visit>
    DLPAR_HOST_DEVICE void for_each_column(Index group, const Visit& visit) const {
      const Index sample = group / groups;
      const Index size = channels / groups;
      const Index first = group % groups * size;
      for (Index pixel = 0; pixel < width; pixel += channels) {
        for (Index channel = first; channel < first + size; ++channel)
          visit(Cell{sample, 0, pixel + channel, 0});
      }
    }
  };

  struct RoughMean {
    Samples own;
    ConstValues<B> sums;
    DLPAR_HOST_DEVICE void operator()(Index group) const {
      Wide<T> sum = 0;
      own.for_each_column(group, [&](Cell c) { sum += sums[c.matrix * own.width + c.column]; });
      own.for_each_column(group, [&](Cell c) { own.mean(c) = static_cast<T>(sum) * own.share; });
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
      Wide<T> distances = 0;
      Wide<T> squares = 0;
      own.for_each_column(group, [&](Cell c) {
        distances += sums[own.in_pair(0, c)];
        squares += sums[own.in_pair(1, c)];
      });
      const T distance = static_cast<T>(distances) * own.share;
      const T factor =
          1 / math::sqrt(variance_from(distance, static_cast<T>(squares) * own.share) + eps);
      own.for_each_column(group, [&](Cell c) {
        own.mean(c) += distance;
        own.scale(c) = factor;
      });
    }
  };

  struct Forward {
    Samples own;
    ConstValues<B> bias;
    Values<B> y;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      y[c.index] = own.weight[c.column] * own.z(c) + bias[c.column];
    }
  };

  /// Of the gradients of the weight and the bias.
  struct Terms {
    Samples own;
    ConstValues<B> dy;
    std::array<const T*, 2> streams() const { return {own.x.data(), dy.data()}; }
    DLPAR_HOST_DEVICE std::array<T, 2> operator()(Cell c) const {
      return {dy[c.index] * own.z(c), dy[c.index]};
    }
  };

  struct MeanSlopes {
    Samples own;
    ConstValues<B> sums;
    Values<B> slopes;
    DLPAR_HOST_DEVICE void operator()(Index group) const {
      Wide<T> times_z = 0;
      Wide<T> plain = 0;
      own.for_each_column(group, [&](Cell c) {
        times_z += own.weight[c.column] * sums[own.in_pair(0, c)];
        plain += own.weight[c.column] * sums[own.in_pair(1, c)];
      });
      own.for_each_column(group, [&](Cell c) {
        slopes[own.in_pair(0, c)] = static_cast<T>(times_z) * own.share;
        slopes[own.in_pair(1, c)] = static_cast<T>(plain) * own.share;
      });
    }
  };

  struct Backward {
    Samples own;
    ConstValues<B> dy;
    ConstValues<B> slopes;
    Values<B> dx;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      dx[c.index] = own.scale(c) * (own.weight[c.column] * dy[c.index] - slopes[own.in_pair(1, c)] -
                                    own.z(c) * slopes[own.in_pair(0, c)]);
    }
  };

  struct OfParameter {
    ConstValues<B> sums;
    Index which;
    Index pixels;  ///< Of a row.
    Index channels;
    DLPAR_HOST_DEVICE std::array<T, 1> operator()(Cell c) const {
      return {sums[(c.row + (c.row / pixels + which) * pixels) * channels + c.column]};
    }
  };

 private:
  /// Pixels of few channels are taken several to a row, so that loops are long.
  static Index row_width(const Shape& input) {
    const Index pixels = rows_in(input);
    Index together = std::clamp<Index>(std::min(128 / input[0], pixels / 32), 1, pixels);
    while (pixels % together != 0) --together;
    return together * input[0];
  }

  /// A few samples at a time, which then stay in cache.
  template <std::invocable<Range, Samples> Task>
  void for_each_run(const Pass<B>& pass, const Task& task) const {
    const Index values = rows_ * width_ / groups_;
    for (Index first = 0; first < pass.samples; first += at_once_) {
      const Range run = piece(first, at_once_, pass.samples);
      task(run, Samples{part(pass.input, run, rows_), repeated(pass, 0), part(pass.saved, run, 2),
                        width_, channels_, groups_, 1 / static_cast<T>(values)});
    }
  }

  /// A parameter for each column, after the statistics.
  Values<B> repeated(const Pass<B>& pass, Index p) const {
    return pass.saved.subspan((2 * pass.samples + p) * width_, width_);
  }

  Stack stack_of(Range run) const { return {run.size(), rows_, width_}; }

  /// Of an array with so many rows for each sample.
  template <class Span>
  Span part(const Span& all, Range run, Index rows) const {
    return all.subspan(run.begin * rows * width_, run.size() * rows * width_);
  }

  B& backend_;
  std::span<const Parameter<B>> parameters_;
  Index channels_;
  Index width_;
  Index rows_;  // of a sample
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
