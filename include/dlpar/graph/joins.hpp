// Sums and concatenations of two branches. `Wiring` adds them.
#pragma once

#include <array>
#include <dlpar/backend/clamp.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>

namespace dlpar::detail {

template <Backend B>
class SumStage final : public RowStage<B> {
  using T = typename B::Scalar;

 public:
  explicit SumStage(const StageSetup<B>& setup) : RowStage<B>(setup), relu_(setup.epilogue.relu) {}

  Needs prepare(const Workload& /*workload*/) override {
    return {.reads_input = false, .reads_output = relu_, .reads_other_inputs = false};
  }

  struct Forward {
    ConstValues<B> first;
    ConstValues<B> second;
    Values<B> y;
    T floor;
    using Arrays = ArraysOf<&Forward::first, &Forward::second, &Forward::y>;
    std::array<const T*, 2> streams() const { return {first.data(), second.data()}; }
    DLPAR_HOST_DEVICE void operator()(Index i) const {
      set_at_least(y[i], first[i] + second[i], floor);
    }
  };

  struct ThroughRelu {
    ConstValues<B> y;
    Values<B> dy;
    using Arrays = ArraysOf<&ThroughRelu::y, &ThroughRelu::dy>;
    std::array<const T*, 2> streams() const { return {y.data(), dy.data()}; }
    DLPAR_HOST_DEVICE void operator()(Index i) const {
      const T gradient = dy[i];  // Read either way, or the loop is not vectorised.
      dy[i] = y[i] <= 0 ? 0 : gradient;
    }
  };

 private:
  void forward_rows(const Pass<B>& pass, Range rows) override {
    const Values<B> y = this->part(pass.output, rows);
    this->backend_.for_each(
        std::ssize(y), Forward{this->part(pass.input, rows), this->part(pass.other_inputs[0], rows),
                               y, Clamp<T>::of({relu_}).floor});
  }

  void backward_rows(const Pass<B>& pass, Range rows) override {
    const Values<B> dy = this->part(pass.output_gradient, rows);
    if (relu_)
      this->backend_.for_each(std::ssize(dy), ThroughRelu{this->part(pass.output, rows), dy});
    this->copy(pass.output_gradient, pass.input_gradient, rows);
    this->copy(pass.output_gradient, pass.other_gradients[0], rows);
  }

  bool relu_;
};

/// Both have the same shape.
struct SumOfTwo {
  static constexpr std::string_view name = "Sum";
  static constexpr Divisible divisible = Divisible::channelwise;
  static constexpr FusionOf<SumOfTwo> fusion{Fusion::rows};

  static constexpr Shape output_shape(const Shape& input) { return input; }

  static constexpr Index flops(const Shape& input) { return input.elements(); }
  static constexpr bool absorbs(const Shape& /*input*/, const Epilogue& epilogue) {
    return !epilogue.max_pool && !epilogue.at_most_6;
  }

  static void list_fields(FieldsOf<SumOfTwo> /*field*/) {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<SumStage<B>>(setup);
  }
};

/// Puts the rows of two matrices side by side.
template <Backend B>
class ConcatenationStage final : public Stage<B> {
 public:
  ConcatenationStage(const StageSetup<B>& setup, const Shape& other, Index rows)
      : backend_(setup.backend),
        rows_(rows),
        left_(setup.input.elements() / rows_),
        right_(other.elements() / rows_) {}

  Needs prepare(const Workload& /*workload*/) override {
    return {.reads_input = false, .reads_output = false, .reads_other_inputs = false};
  }

  void forward(const Pass<B>& pass) override {
    if (pass.samples == 0) return;
    const Index rows = pass.samples * rows_;
    backend_.copy_rows(rows, left_, pass.input, left_, pass.output, width());
    backend_.copy_rows(rows, right_, pass.other_inputs[0], right_, pass.output.subspan(left_),
                       width());
  }

  void backward(const Pass<B>& pass) override {
    const Index rows = pass.samples * rows_;
    const ConstValues<B> dy = pass.output_gradient;
    if (!pass.input_gradient.empty())
      backend_.copy_rows(rows, left_, dy, width(), pass.input_gradient, left_);
    if (!pass.other_gradients[0].empty())
      backend_.copy_rows(rows, right_, dy.subspan(left_), width(), pass.other_gradients[0], right_);
  }

 private:
  Index width() const { return left_ + right_; }

  B& backend_;
  Index rows_;  // of a sample
  Index left_;
  Index right_;
};

struct Concatenation {
  static constexpr std::string_view name = "Concat";

  Shape other;

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() == 0 || other.rank() == 0 || input.without_first() != other.without_first())
      throw ShapeError(
          text("the other branch gives ", other, ", and only the first axis may differ"));
    return input.with(0, input[0] + other[0]);
  }

  static void list_fields(FieldsOf<Concatenation> /*field*/) {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<ConcatenationStage<B>>(setup, other,
                                                   other.rank() == 3 ? rows_in(other) : 1);
  }
};

}  // namespace dlpar::detail
