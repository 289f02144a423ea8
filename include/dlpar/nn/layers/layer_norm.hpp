// With z = (x - mean) / sqrt(variance + eps), g = weight dy, and means over a line:
//
//   y = weight z + bias        dx = (g - mean(g) - z mean(g z)) / sqrt(variance + eps)
#pragma once

#include <dlpar/backend/variance.hpp>
#include <dlpar/core/math.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
class LayerNormStage final : public RowStage<B> {
  using T = typename B::Scalar;
  using RowStage<B>::backend_, RowStage<B>::part;

 public:
  LayerNormStage(const StageSetup<B>& setup, Index length, double eps)
      : RowStage<B>(setup),
        parameters_(setup.parameters),
        length_(length),
        lines_in_row_(this->width_ / length),
        eps_(static_cast<T>(eps)) {}

  Needs prepare(const Workload& workload) override {
    const Index lines = this->rows_of(workload) * lines_in_row_;
    return {.saved = 2 * lines,
            .forward_scratch = lines,
            .backward_scratch = 2 * (lines + ceil_div(lines, block_rows) * length_),
            .reads_output = false};
  }

  /// A line is what is normalised: a row, unless a sample has more than three axes.
  struct Lines {
    ConstValues<B> x;
    ConstValues<B> weight;
    Values<B> means;
    Values<B> scales;
    Index width;
    T share;  ///< 1 / width

    DLPAR_HOST_DEVICE T centred(Index row, Index c) const {
      return x[row * width + c] - means[row];
    }
    DLPAR_HOST_DEVICE T z(Index row, Index c) const { return centred(row, c) * scales[row]; }
    DLPAR_HOST_DEVICE T z_of(T value, Index row) const {
      return (value - means[row]) * scales[row];
    }
  };

  struct Distance {
    Lines lines;
    DLPAR_HOST_DEVICE T operator()(Index row, Index c) const { return lines.centred(row, c); }
  };

  struct Square {
    Lines lines;
    DLPAR_HOST_DEVICE T operator()(Index row, Index c) const {
      return lines.centred(row, c) * lines.centred(row, c);
    }
  };

  struct Finish {
    Lines lines;
    ConstValues<B> distances;
    T eps;
    DLPAR_HOST_DEVICE void operator()(Index row) const {
      const T distance = distances[row] * lines.share;
      lines.means[row] += distance;
      lines.scales[row] =
          1 / math::sqrt(variance_from(distance, lines.scales[row] * lines.share) + eps);
    }
  };

  struct Forward {
    Lines lines;
    ConstValues<B> bias;
    ConstValues<B> x;
    Values<B> y;
    using Arrays = ArraysOf<&Forward::x, &Forward::y>;
    std::array<const T*, 2> streams() const { return {x.data(), y.data()}; }
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      y[c.index] = lines.weight[c.column] * lines.z_of(x[c.index], c.row) + bias[c.column];
    }
  };

  /// Of the gradients of the weight and the bias.
  struct Terms {
    Lines lines;
    ConstValues<B> dy;
    std::array<const T*, 2> streams() const { return {lines.x.data(), dy.data()}; }
    DLPAR_HOST_DEVICE std::array<T, 2> operator()(Cell c) const {
      return {dy[c.index] * lines.z(c.matrix * block_rows + c.row, c.column), dy[c.index]};
    }
  };

  template <bool TimesZ>
  struct Slope {
    Lines lines;
    ConstValues<B> dy;
    DLPAR_HOST_DEVICE T operator()(Index row, Index c) const {
      const T slope = lines.share * lines.weight[c] * dy[row * lines.width + c];
      return TimesZ ? slope * lines.z(row, c) : slope;
    }
  };

  struct Backward {
    Lines lines;
    ConstValues<B> x;
    ConstValues<B> dy;
    ConstValues<B> mean_slope;
    ConstValues<B> mean_slope_times_z;
    Values<B> dx;
    using Arrays = ArraysOf<&Backward::x, &Backward::dy, &Backward::dx>;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      dx[c.index] =
          lines.scales[c.row] * (lines.weight[c.column] * dy[c.index] - mean_slope[c.row] -
                                 lines.z_of(x[c.index], c.row) * mean_slope_times_z[c.row]);
    }
  };

 private:
  void forward_rows(const Pass<B>& pass, Range rows) override {
    const Range own = lines_in(rows);
    const Lines lines = lines_of(pass, own);
    backend_.reduce_rows(length_, Entry<ConstValues<B>>{lines.x, length_}, Sum{}, T{}, lines.means);
    backend_.for_each(own.size(), ScaleBy<Values<B>>{lines.means, lines.share});
    // The corrected two-pass algorithm: the distances from that rough mean show its rounding error.
    const Values<B> distances = pass.scratch.first(own.size());
    backend_.reduce_rows(length_, Distance{lines}, Sum{}, T{}, distances);
    backend_.reduce_rows(length_, Square{lines}, Sum{}, T{}, lines.scales);
    backend_.for_each(own.size(), Finish{lines, distances, eps_});
    backend_.for_each_cell({1, own.size(), length_},
                           Forward{lines, parameters_[1].values, lines.x, part(pass.output, rows)});
  }

  void backward_rows(const Pass<B>& pass, Range rows) override {
    const Range own = lines_in(rows);
    sum_each_block(backend_, own, length_, block_sums(pass), [&](Range run) {
      return Terms{lines_of(pass, run), pass.output_gradient.subspan(run.begin * length_)};
    });
    if (pass.input_gradient.empty()) return;
    const Lines lines = lines_of(pass, own);
    const ConstValues<B> dy = part(pass.output_gradient, rows);
    const Values<B> plain = pass.scratch.first(own.size());
    const Values<B> times_z = pass.scratch.subspan(own.size(), own.size());
    backend_.reduce_rows(length_, Slope<false>{lines, dy}, Sum{}, T{}, plain);
    backend_.reduce_rows(length_, Slope<true>{lines, dy}, Sum{}, T{}, times_z);
    backend_.for_each_cell({1, own.size(), length_}, Backward{lines, lines.x, dy, plain, times_z,
                                                              part(pass.input_gradient, rows)});
  }

  void end_backward(const Pass<B>& pass) override {
    for (const Index p : {0, 1})
      SumOfBlocks<B>::into(backend_, parameters_[p].gradient, block_sums(pass), p, 2);
  }

  Range lines_in(Range rows) const {
    return {rows.begin * lines_in_row_, rows.end * lines_in_row_};
  }

  Lines lines_of(const Pass<B>& pass, Range own) const {
    return {pass.input.subspan(own.begin * length_),
            parameters_[0].values,
            pass.saved.subspan(own.begin, own.size()),
            pass.saved.subspan(pass.saved.size() / 2 + own.begin, own.size()),
            length_,
            1 / static_cast<T>(length_)};
  }

  Values<B> block_sums(const Pass<B>& pass) const {
    const Index lines = std::ssize(pass.saved) / 2;
    return pass.scratch.subspan(2 * lines, 2 * ceil_div(lines, block_rows) * length_);
  }

  std::span<const Parameter<B>> parameters_;
  Index length_;  // of a line
  Index lines_in_row_;
  T eps_;
};

}  // namespace detail

/// PyTorch's `LayerNorm` over the last axis. On an image it goes over the channels of each pixel,
/// like torchvision's `LayerNorm2d`.
struct LayerNorm {
  static constexpr std::string_view name = "LayerNorm";
  static constexpr Divisible divisible = Divisible::samples_suffice;
  static constexpr detail::FusionOf<LayerNorm> fusion{detail::Fusion::rows};

  double eps = 1e-5;

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() == 0) throw ShapeError("it needs an axis");
    if (!(eps > 0)) throw ShapeError("eps must be positive");
    return input;
  }

  static constexpr std::vector<ParameterSpec> parameters(const Shape& input) {
    return detail::scale_and_shift(width_of(input));
  }

  static constexpr Index flops(const Shape& input) { return 7 * input.elements(); }

  std::string settings() const { return detail::list_settings({{"eps", eps}}); }

  void list_fields(detail::FieldsOf<LayerNorm> field) { field("eps", eps); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::LayerNormStage<B>>(setup, width_of(setup.input), eps);
  }

 private:
  static constexpr Index width_of(const Shape& input) {
    return input[input.rank() == 3 ? 0 : input.rank() - 1];
  }
};

}  // namespace dlpar
