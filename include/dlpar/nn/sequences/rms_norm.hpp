// With z = x / sqrt(mean(x^2) + eps), g = weight dy, and means over a row:
//
//   y = weight z        dx = (g - z mean(g z)) / sqrt(mean(x^2) + eps)
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/backend/variance.hpp>
#include <dlpar/core/math.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
class RmsNormStage final : public RowStage<B> {
  using T = typename B::Scalar;
  using RowStage<B>::backend_, RowStage<B>::width_, RowStage<B>::part;

 public:
  RmsNormStage(const StageSetup<B>& setup, double eps)
      : RowStage<B>(setup), weight_(setup.parameters[0]), eps_(static_cast<T>(eps)) {}

  Needs prepare(const Workload& workload) override {
    const Index rows = this->rows_of(workload);
    return {.saved = rows,
            .backward_scratch = rows + ceil_div(rows, block_rows) * width_,
            .reads_output = false};
  }

  struct Rows {
    ConstValues<B> x;
    ConstValues<B> weight;
    Values<B> scales;
    Index width;
    T share;  ///< 1 / width

    DLPAR_HOST_DEVICE T z(Index row, Index c) const { return x[row * width + c] * scales[row]; }
  };

  struct Square {
    Entry<ConstValues<B>> x;
    DLPAR_HOST_DEVICE T operator()(Index row, Index c) const { return x(row, c) * x(row, c); }
  };

  struct Finish {
    Rows rows;
    T eps;
    DLPAR_HOST_DEVICE void operator()(Index row) const {
      rows.scales[row] = 1 / math::sqrt(variance_from(T{}, rows.scales[row] * rows.share) + eps);
    }
  };

  struct Forward {
    Rows rows;
    Values<B> y;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      y[c.index] = rows.weight[c.column] * rows.z(c.row, c.column);
    }
  };

  struct WeightTerm {
    Rows rows;
    ConstValues<B> dy;
    DLPAR_HOST_DEVICE std::array<T, 1> operator()(Cell c) const {
      return {dy[c.index] * rows.z(c.matrix * block_rows + c.row, c.column)};
    }
  };

  struct Slope {
    Rows rows;
    ConstValues<B> dy;
    DLPAR_HOST_DEVICE T operator()(Index row, Index c) const {
      return rows.share * rows.weight[c] * dy[row * rows.width + c] * rows.z(row, c);
    }
  };

  struct Backward {
    Rows rows;
    ConstValues<B> dy;
    ConstValues<B> means;
    Values<B> dx;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      dx[c.index] = rows.scales[c.row] *
                    (rows.weight[c.column] * dy[c.index] - rows.z(c.row, c.column) * means[c.row]);
    }
  };

 private:
  void forward_rows(const Pass<B>& pass, Range range) override {
    const Rows rows = rows_at(pass, range);
    backend_.reduce_rows(width_, Square{{rows.x, width_}}, Sum{}, T{}, rows.scales);
    backend_.for_each(range.size(), Finish{rows, eps_});
    backend_.for_each_cell({1, range.size(), width_}, Forward{rows, part(pass.output, range)});
  }

  void backward_rows(const Pass<B>& pass, Range range) override {
    sum_each_block(backend_, range, width_, block_sums(pass), [&](Range run) {
      return WeightTerm{rows_at(pass, run), part(pass.output_gradient, run)};
    });
    if (pass.input_gradient.empty()) return;
    const ConstValues<B> dy = part(pass.output_gradient, range);
    const Values<B> means = pass.scratch.first(range.size());
    backend_.reduce_rows(width_, Slope{rows_at(pass, range), dy}, Sum{}, T{}, means);
    backend_.for_each_cell({1, range.size(), width_}, Backward{rows_at(pass, range), dy, means,
                                                               part(pass.input_gradient, range)});
  }

  void end_backward(const Pass<B>& pass) override {
    SumOfBlocks<B>::into(backend_, weight_.gradient, block_sums(pass), 0, 1);
  }

  Rows rows_at(const Pass<B>& pass, Range range) const {
    return {part(pass.input, range), weight_.values, pass.saved.subspan(range.begin, range.size()),
            width_, 1 / static_cast<T>(width_)};
  }

  static Values<B> block_sums(const Pass<B>& pass) {
    return pass.scratch.subspan(pass.saved.size());
  }

  const Parameter<B>& weight_;
  T eps_;
};

}  // namespace detail

/// PyTorch's `RMSNorm`, over the features of each token or of a flat sample.
struct RMSNorm {
  static constexpr std::string_view name = "RMSNorm";
  static constexpr Divisible divisible = Divisible::samples_suffice;
  static constexpr detail::FusionOf<RMSNorm> fusion{detail::Fusion::rows};

  double eps = 1e-6;

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() != 1 && !detail::is_sequence(input))
      throw ShapeError("it needs a sequence or a flat input");
    if (!(eps > 0)) throw ShapeError("eps must be positive");
    return input;
  }

  static constexpr std::vector<ParameterSpec> parameters(const Shape& input) {
    return {{.name = "weight", .shape = {detail::features_of(input)}, .initial = 1}};
  }

  static constexpr Index flops(const Shape& input) { return 4 * input.elements(); }
  std::string settings() const { return detail::list_settings({{"eps", eps}}); }

  void list_fields(detail::FieldsOf<RMSNorm> field) { field("eps", eps); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::RmsNormStage<B>>(setup, eps);
  }
};

}  // namespace dlpar
