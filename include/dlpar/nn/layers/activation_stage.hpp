// A layer that applies a function to each element. The function has a `name`, and
//
//   set(y, x)             or, if its slope is not known from y, set(y, slope, x)
//   gradient(y, dy)       only in the first case
#pragma once

#include <array>

#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>
#include <dlpar/tensor/buffer.hpp>

namespace dlpar::detail {

template <Backend B, class Function>
class ActivationStage final : public RowStage<B> {
  using T = typename B::Scalar;
  /// It costs no more memory than the input would, and the backward pass is then a product.
  static constexpr bool saves_slope =
      requires(const Function function, T value) { function.set(value, value, value); };

 public:
  ActivationStage(const StageSetup<B>& setup, const Function& function)
      : RowStage<B>(setup), function_(function) {}

  Needs prepare(const Workload& workload) override {
    const bool saves = saves_slope && workload.mode == Mode::training;
    const Index slopes = saves ? this->rows_of(workload) * this->width_ : 0;
    return {.saved = slopes,
            .reads_input = false,
            .reads_output = !saves_slope,
            .saved_activations = slopes};
  }

  struct Forward {
    static constexpr bool is_compute_bound = Function::is_compute_bound;
    ConstValues<B> x;
    Values<B> y;
    Values<B> slope;
    Function function;
    using Arrays = ArraysOf<&Forward::x, &Forward::slope, &Forward::y>;
    std::array<const T*, 2> streams() const { return {y.data(), slope.data()}; }
    DLPAR_HOST_DEVICE void operator()(Index i) const {
      const T given = x[i];
      if constexpr (saves_slope) {
        function.set(y[i], slope[i], given);
      } else {
        function.set(y[i], given);
      }
    }
  };

  struct Backward {
    ConstValues<B> record;
    ConstValues<B> dy;
    Values<B> dx;
    Function function;
    using Arrays = ArraysOf<&Backward::record, &Backward::dy, &Backward::dx>;
    std::array<const T*, 2> streams() const { return {record.data(), dy.data()}; }
    DLPAR_HOST_DEVICE void operator()(Index i) const {
      if constexpr (saves_slope) {
        dx[i] = dy[i] * record[i];
      } else {
        dx[i] = function.gradient(record[i], dy[i]);
      }
    }
  };

 private:
  void forward_rows(const Pass<B>& pass, Range rows) override {
    const Values<B> y = this->part(pass.output, rows);
    // A slope that is not wanted goes where the output will replace it, so one loop serves.
    Values<B> slope;
    if (saves_slope || !OnDevice<Values<B>>)
      slope = pass.saved.empty() ? y : this->part(pass.saved, rows);
    this->backend_.for_each(std::ssize(y),
                            Forward{this->part(pass.input, rows), y, slope, function_});
  }

  void backward_rows(const Pass<B>& pass, Range rows) override {
    const Values<B> dx = this->part(pass.input_gradient, rows);
    this->backend_.for_each(std::ssize(dx),
                            Backward{this->part(saves_slope ? pass.saved : pass.output, rows),
                                     this->part(pass.output_gradient, rows), dx, function_});
  }

  Function function_;
};

/// What layer `L` has in common with all others that map each element.
template <class L>
struct MapsElements {
  static constexpr Divisible divisible = Divisible::channelwise;
  static constexpr FusionOf<L> fusion{Fusion::rows};

  static constexpr Shape output_shape(const Shape& input) { return input; }
  static constexpr Index flops(const Shape& input) { return input.elements(); }
};

template <class Function>
struct ActivationLayer : MapsElements<ActivationLayer<Function>> {
  static constexpr std::string_view name = Function::name;

  static constexpr bool join(Epilogue& epilogue) {
    if constexpr (requires { Function::join(epilogue); }) return Function::join(epilogue);
    return false;
  }

  static void list_fields(FieldsOf<ActivationLayer> /*field*/) {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<ActivationStage<B, Function>>(setup, Function{});
  }
};

}  // namespace dlpar::detail
