#pragma once

#include <dlpar/graph/fused_relu.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
class ReluStage final : public Stage<B> {
  using T = typename B::Scalar;

 public:
  explicit ReluStage(B& backend) : backend_(backend) {}

  Needs prepare(const Workload& /*workload*/) override { return {.reads_input = false}; }

  void forward(const Pass<B>& pass) override {
    backend_.for_each(std::ssize(pass.output), Forward{pass.input, pass.output});
  }

  void backward(const Pass<B>& pass) override {
    backend_.for_each(std::ssize(pass.output),
                      ReluSlope<B>{pass.output, pass.output_gradient, pass.input_gradient});
  }

  struct Forward {
    ConstValues<B> x;
    Values<B> y;
    DLPAR_HOST_DEVICE void operator()(Index i) const { set_at_least(y[i], x[i], T{}); }
  };

 private:
  B& backend_;
};

}  // namespace detail

/// max(x, 0). NaN passes through.
struct ReLU {
  static constexpr std::string_view name = "ReLU";
  static constexpr Divisible divisible = Divisible::channelwise;

  static constexpr Shape output_shape(const Shape& input) { return input; }
  static constexpr Index flops(const Shape& input) { return input.elements(); }

  /// Even after max pooling, with which it commutes.
  static constexpr bool join(detail::Epilogue& epilogue) { return epilogue.relu = true; }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::ReluStage<B>>(setup.backend);
  }
};

}  // namespace dlpar
