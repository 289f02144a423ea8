// The product of two branches, element by element.
#pragma once

#include <memory>
#include <string_view>

#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>

namespace dlpar::detail {

template <Backend B>
class ProductStage final : public RowStage<B> {
  using RowStage<B>::part;

 public:
  explicit ProductStage(const StageSetup<B>& setup) : RowStage<B>(setup) {}

  Needs prepare(const Workload& /*workload*/) override { return {.reads_output = false}; }

  struct Times {
    ConstValues<B> a;
    ConstValues<B> b;
    Values<B> product;

    DLPAR_HOST_DEVICE void operator()(Index i) const { product[i] = a[i] * b[i]; }
  };

 private:
  void forward_rows(const Pass<B>& pass, Range rows) override {
    multiply(pass.input, pass.other_inputs[0], pass.output, rows);
  }

  void backward_rows(const Pass<B>& pass, Range rows) override {
    multiply(pass.output_gradient, pass.input, pass.other_gradients[0], rows);
    multiply(pass.output_gradient, pass.other_inputs[0], pass.input_gradient,
             rows);  // Last: it may be in place.
  }

  void multiply(ConstValues<B> a, ConstValues<B> b, Values<B> product, Range rows) const {
    if (product.empty()) return;
    this->backend_.for_each(rows.size() * this->width_,
                            Times{part(a, rows), part(b, rows), part(product, rows)});
  }
};

/// Both have the same shape.
struct ProductOfTwo {
  static constexpr std::string_view name = "Product";
  static constexpr Divisible divisible = Divisible::channelwise;
  static constexpr FusionOf<ProductOfTwo> fusion{Fusion::rows};

  static constexpr Shape output_shape(const Shape& input) { return input; }
  static constexpr Index flops(const Shape& input) { return input.elements(); }

  static void list_fields(FieldsOf<ProductOfTwo> /*field*/) {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<ProductStage<B>>(setup);
  }
};

}  // namespace dlpar::detail
