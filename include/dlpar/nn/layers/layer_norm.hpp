// With z = (x - mean) / sqrt(variance + eps), g = weight dy, and means over a row:
//
//   y = weight z + bias        dx = (g - mean(g) - z mean(g z)) / sqrt(variance + eps)
#pragma once

#include <cmath>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>
#include <dlpar/nn/layers/variance.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
class LayerNormStage final : public Stage<B> {
  using T = typename B::Scalar;

 public:
  LayerNormStage(const StageSetup<B>& setup, Index width, double eps)
      : backend_(setup.backend),
        parameters_(setup.parameters),
        width_(width),
        rows_(setup.input.elements() / width),
        eps_(static_cast<T>(eps)) {}

  Needs prepare(const Workload& workload) override {
    const Index pairs = 2 * workload.samples * rows_;
    return {.saved = pairs,
            .forward_scratch = pairs / 2,
            .backward_scratch = pairs,
            .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    const Rows rows = rows_of(pass);
    backend_.reduce_rows(width_, Entry<ConstValues<B>>{pass.input, width_}, Sum{}, T{}, rows.means);
    backend_.for_each(std::ssize(rows.means), ScaleBy<Values<B>>{rows.means, rows.share});
    // The corrected two-pass algorithm: the distances from that rough mean show its rounding error.
    const Values<B> distances = pass.scratch.first(rows.means.size());
    backend_.reduce_rows(width_, Distance{rows}, Sum{}, T{}, distances);
    backend_.reduce_rows(width_, Square{rows}, Sum{}, T{}, rows.scales);
    backend_.for_each(std::ssize(rows.scales), Finish{rows, distances, eps_});
    backend_.for_each_cell(cells_of(pass), Forward{rows, parameters_[1].values, pass.output});
  }

  void backward(const Pass<B>& pass) override {
    const Rows rows = rows_of(pass);
    const ConstValues<B> dy = pass.output_gradient;
    if (!parameters_[0].gradient.empty())
      backend_.sum_columns(cells_of(pass), WeightTerm{rows, dy}, parameters_[0].gradient);
    if (!parameters_[1].gradient.empty())
      backend_.sum_columns(cells_of(pass), CellValue<ConstValues<B>>{dy}, parameters_[1].gradient);
    if (pass.input_gradient.empty()) return;
    const Values<B> plain = pass.scratch.first(rows.means.size());
    const Values<B> times_z = pass.scratch.subspan(rows.means.size());
    backend_.reduce_rows(width_, Slope{rows, dy, false}, Sum{}, T{}, plain);
    backend_.reduce_rows(width_, Slope{rows, dy, true}, Sum{}, T{}, times_z);
    backend_.for_each_cell(cells_of(pass), Backward{rows, dy, plain, times_z, pass.input_gradient});
  }

  struct Rows {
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
  };

  struct Distance {
    Rows rows;
    DLPAR_HOST_DEVICE T operator()(Index row, Index c) const { return rows.centred(row, c); }
  };

  struct Square {
    Rows rows;
    DLPAR_HOST_DEVICE T operator()(Index row, Index c) const {
      return rows.centred(row, c) * rows.centred(row, c);
    }
  };

  struct Finish {
    Rows rows;
    ConstValues<B> distances;
    T eps;
    DLPAR_HOST_DEVICE void operator()(Index row) const {
      const T distance = distances[row] * rows.share;
      rows.means[row] += distance;
      rows.scales[row] =
          1 / std::sqrt(variance_from(distance, rows.scales[row] * rows.share) + eps);
    }
  };

  struct Forward {
    Rows rows;
    ConstValues<B> bias;
    Values<B> y;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      y[c.index] = rows.weight[c.column] * rows.z(c.row, c.column) + bias[c.column];
    }
  };

  struct WeightTerm {
    Rows rows;
    ConstValues<B> dy;
    DLPAR_HOST_DEVICE std::array<T, 1> operator()(Cell c) const {
      return {dy[c.index] * rows.z(c.row, c.column)};
    }
  };

  struct Slope {
    Rows rows;
    ConstValues<B> dy;
    bool times_z;
    DLPAR_HOST_DEVICE T operator()(Index row, Index c) const {
      return rows.share * rows.weight[c] * dy[row * rows.width + c] *
             (times_z ? rows.z(row, c) : T{1});
    }
  };

  struct Backward {
    Rows rows;
    ConstValues<B> dy;
    ConstValues<B> mean_slope;
    ConstValues<B> mean_slope_times_z;
    Values<B> dx;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      dx[c.index] = rows.scales[c.row] * (rows.weight[c.column] * dy[c.index] - mean_slope[c.row] -
                                          rows.z(c.row, c.column) * mean_slope_times_z[c.row]);
    }
  };

 private:
  Stack cells_of(const Pass<B>& pass) const { return {1, pass.samples * rows_, width_}; }

  Rows rows_of(const Pass<B>& pass) const {
    const Index count = pass.samples * rows_;
    return {
        pass.input, parameters_[0].values,     pass.saved.first(count), pass.saved.subspan(count),
        width_,     1 / static_cast<T>(width_)};
  }

  B& backend_;
  std::span<const Parameter<B>> parameters_;
  Index width_;
  Index rows_;  // of a sample
  T eps_;
};

}  // namespace detail

/// PyTorch's `LayerNorm` over the last axis. On an image it goes over the channels of each pixel,
/// like torchvision's `LayerNorm2d`.
struct LayerNorm {
  static constexpr std::string_view name = "LayerNorm";
  static constexpr Divisible divisible = Divisible::samples_suffice;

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
