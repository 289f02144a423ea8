#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <dlpar/graph/row_stage.hpp>
#include <dlpar/nn/sequences/padding.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
class PositionEmbeddingStage final : public RowStage<B> {
  using RowStage<B>::backend_, RowStage<B>::width_, RowStage<B>::part;

 public:
  explicit PositionEmbeddingStage(const StageSetup<B>& setup)
      : RowStage<B>(setup), weight_(setup.parameters[0]) {}

  Needs prepare(const Workload& /*workload*/) override {
    return {.reads_input = false, .reads_output = false};
  }

  struct Forward {
    ConstValues<B> weight;
    ConstValues<B> x;
    Values<B> y;
    Index width;

    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      y[c.index] = x[c.index] + weight[c.row * width + c.column];
    }
  };

  struct AddSamples {
    Values<B> gradient;
    ConstValues<B> dy;
    Index samples;
    Index size;

    DLPAR_HOST_DEVICE void operator()(Index i) const {
      for (Index sample = 0; sample < samples; ++sample) gradient[i] += dy[sample * size + i];
    }
  };

 private:
  void forward_rows(const Pass<B>& pass, Range rows) override {
    this->for_each_run(pass, rows, [&](const SampleRun& run) {
      backend_.for_each_cell(
          run.stack, Forward{weight_.values.subspan(run.row * width_), part(pass.input, run.rows),
                             part(pass.output, run.rows), width_});
    });
  }

  void begin_backward(const Pass<B>& /*pass*/) override { zero(backend_, weight_.gradient); }

  void backward_rows(const Pass<B>& pass, Range rows) override {
    this->for_each_run(pass, weight_.gradient.empty() ? Range{} : rows, [&](const SampleRun& run) {
      const Index size = run.stack.rows * width_;
      backend_.for_each(size,
                        AddSamples{weight_.gradient.subspan(run.row * width_),
                                   part(pass.output_gradient, run.rows), run.stack.matrices, size});
    });
    this->copy(pass.output_gradient, pass.input_gradient, rows);
  }

  const Parameter<B>& weight_;
};

}  // namespace detail

/// Adds a learnt row for each position.
struct PositionEmbedding {
  static constexpr std::string_view name = "PositionEmbedding";
  static constexpr Divisible divisible = Divisible::samples_suffice;
  static constexpr detail::FusionOf<PositionEmbedding> fusion{detail::Fusion::rows};

  Index positions = 0;  ///< The rows of its weight. By default as many as the input has.
  double deviation = 0.02;

  constexpr Shape output_shape(const Shape& input) const {
    detail::require_sequence(input);
    if (positions != 0 && positions < input[0])
      throw ShapeError(detail::text("it has only ", positions, " positions"));
    if (!(deviation >= 0)) throw ShapeError("deviation must not be negative");
    return input;
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    return {{.name = "weight",
             .shape = positions > 0 ? input.with(0, positions) : input,
             .variance = deviation * deviation}};
  }

  static constexpr Index flops(const Shape& input) { return input.elements(); }

  void list_fields(detail::FieldsOf<PositionEmbedding> field) { field("positions", positions); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::PositionEmbeddingStage<B>>(setup);
  }
};

}  // namespace dlpar
