// Sums and products of two branches, of which the second is repeated to the shape of the first.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar::detail {

/// The first branch as a matrix for each sample. The second has a value for each row or column.
struct Repetition {
  Index rows;
  Index columns;
  bool is_by_columns;

  static constexpr std::optional<Repetition> of(const Shape& small, const Shape& large) {
    if (small.elements() == 1) return Repetition{1, large.elements(), false};
    if (large.rank() != 2 && large.rank() != 3) return std::nullopt;
    const Index features = features_of(large);
    const bool is_image = large.rank() == 3;
    if (small == Shape{features} ||
        small == (is_image ? Shape{features, 1, 1} : Shape{1, features}))
      return Repetition{rows_in(large), features, true};
    if (small == large.with(is_image ? 0 : 1, 1))
      return Repetition{rows_in(large), features, false};
    return std::nullopt;
  }
};

template <Backend B, bool Multiplies, bool ByColumns>
class BroadcastStage final : public Stage<B> {
  using T = typename B::Scalar;

 public:
  BroadcastStage(B& backend, const Repetition& how)
      : backend_(backend), rows_(how.rows), columns_(how.columns) {}

  Needs prepare(const Workload& /*workload*/) override {
    return {.reads_input = Multiplies, .reads_output = false, .reads_other_inputs = Multiplies};
  }

  void forward(const Pass<B>& pass) override { apply(pass, pass.input, pass.output); }

  void backward(const Pass<B>& pass) override {
    const Term term{pass.input, pass.output_gradient, columns_};
    if constexpr (ByColumns) {
      if (!pass.other_gradients[0].empty())
        backend_.sum_columns({pass.samples, rows_, columns_}, term, pass.other_gradients[0]);
    } else {
      backend_.reduce_rows(columns_, term, Sum{}, T{}, pass.other_gradients[0]);
    }
    if (pass.input_gradient.empty()) return;
    if (Multiplies) return apply(pass, pass.output_gradient, pass.input_gradient);
    backend_.copy_rows(1, std::ssize(pass.input_gradient), pass.output_gradient, 0,
                       pass.input_gradient, 0);
  }

  struct Apply {
    ConstValues<B> from;
    ConstValues<B> other;
    Values<B> to;
    Index others;  ///< Of a sample.
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const T value = other[c.matrix * others + (ByColumns ? c.column : c.row)];
      to[c.index] = Multiplies ? from[c.index] * value : from[c.index] + value;
    }
  };

  struct Term {
    ConstValues<B> x;
    ConstValues<B> dy;
    Index columns;
    DLPAR_HOST_DEVICE T at(Index i) const { return Multiplies ? x[i] * dy[i] : dy[i]; }
    DLPAR_HOST_DEVICE std::array<T, 1> operator()(Cell c) const { return {at(c.index)}; }
    DLPAR_HOST_DEVICE T operator()(Index row, Index c) const { return at(row * columns + c); }
  };

 private:
  void apply(const Pass<B>& pass, ConstValues<B> from, Values<B> to) const {
    backend_.for_each_cell({pass.samples, rows_, columns_},
                           Apply{from, pass.other_inputs[0], to, ByColumns ? columns_ : rows_});
  }

  B& backend_;
  Index rows_;
  Index columns_;
};

template <bool Multiplies>
struct Broadcasting {
  static constexpr std::string_view name = Multiplies ? "Product" : "Sum";

  Shape other;

  constexpr Shape output_shape(const Shape& input) const {
    repetition(input);
    return input;
  }
  static constexpr Index flops(const Shape& input) { return input.elements(); }
  static void list_fields(FieldsOf<Broadcasting> /*field*/) {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    const Repetition how = repetition(setup.input);
    if (how.is_by_columns)
      return std::make_unique<BroadcastStage<B, Multiplies, true>>(setup.backend, how);
    return std::make_unique<BroadcastStage<B, Multiplies, false>>(setup.backend, how);
  }

 private:
  constexpr Repetition repetition(const Shape& input) const {
    if (const std::optional<Repetition> how = Repetition::of(other, input)) return *how;
    throw ShapeError(text("the other branch gives ", other));
  }
};

}  // namespace dlpar::detail
