#pragma once

#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
class LayerScaleStage final : public RowStage<B> {
  using RowStage<B>::backend_, RowStage<B>::width_, RowStage<B>::part;

 public:
  explicit LayerScaleStage(const StageSetup<B>& setup)
      : RowStage<B>(setup), scale_(setup.parameters[0]) {}

  Needs prepare(const Workload& workload) override {
    return {.backward_scratch = scratch_for(workload), .reads_output = false};
  }

  struct Times {
    ConstValues<B> scale;
    ConstValues<B> from;
    Values<B> to;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      to[c.index] = scale[c.column] * from[c.index];
    }
  };

  struct ScaleTerm {
    ConstValues<B> x;
    ConstValues<B> dy;
    DLPAR_HOST_DEVICE std::array<typename B::Scalar, 1> operator()(Cell c) const {
      return {x[c.index] * dy[c.index]};
    }
  };

 private:
  void forward_rows(const Pass<B>& pass, Range rows) override {
    multiply(pass.input, pass.output, rows);
  }

  void backward_rows(const Pass<B>& pass, Range rows) override {
    const Range summed = scale_.gradient.empty() ? Range{} : rows;
    sum_each_block(backend_, summed, width_, pass.scratch, [&](Range run) {
      return ScaleTerm{part(pass.input, run), part(pass.output_gradient, run)};
    });
    if (!pass.input_gradient.empty()) multiply(pass.output_gradient, pass.input_gradient, rows);
  }

  void end_backward(const Pass<B>& pass) override {
    SumOfBlocks<B>::into(backend_, scale_.gradient, pass.scratch.first(scratch_for(pass.workload)),
                         0, 1);
  }

  Index scratch_for(const Workload& workload) const {
    return ceil_div(this->rows_of(workload), block_rows) * width_;
  }

  void multiply(ConstValues<B> from, Values<B> to, Range rows) const {
    backend_.for_each_cell({1, rows.size(), width_},
                           Times{scale_.values, part(from, rows), part(to, rows)});
  }

  const Parameter<B>& scale_;
};

}  // namespace detail

/// Multiplies each channel or feature by a weight of its own, as at the end of a ConvNeXt block.
/// As in torchvision the weights are called `layer_scale`, and for images are [channels, 1, 1].
struct LayerScale {
  static constexpr std::string_view name = "LayerScale";
  static constexpr Divisible divisible = Divisible::channelwise;
  static constexpr detail::FusionOf<LayerScale> fusion{detail::Fusion::rows};

  double initial = 1e-6;

  static constexpr Shape output_shape(const Shape& input) {
    if (input.rank() < 1 || input.rank() > 3)
      throw ShapeError("it needs an image, a sequence or a flat input");
    return input;
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    const Shape shape =
        input.rank() == 3 ? Shape{input[0], 1, 1} : Shape{detail::features_of(input)};
    return {{.name = "layer_scale", .shape = shape, .initial = initial}};
  }

  static constexpr Index flops(const Shape& input) { return input.elements(); }

  void list_fields(detail::FieldsOf<LayerScale> field) { field("initial", initial); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::LayerScaleStage<B>>(setup);
  }
};

}  // namespace dlpar
