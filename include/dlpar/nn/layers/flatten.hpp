#pragma once

#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {
namespace detail {

/// Transposes each sample, between channels-last and PyTorch's order.
template <Backend B>
class TransposeStage final : public Stage<B> {
 public:
  TransposeStage(B& backend, Index rows, Index columns)
      : backend_(backend), rows_(rows), columns_(columns) {}

  Needs prepare(const Workload& /*workload*/) override {
    return {.reads_input = false, .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    backend_.transpose(pass.samples, rows_, columns_, pass.input, pass.output);
  }

  void backward(const Pass<B>& pass) override {
    backend_.transpose(pass.samples, columns_, rows_, pass.output_gradient, pass.input_gradient);
  }

 private:
  B& backend_;
  Index rows_;
  Index columns_;
};

}  // namespace detail

/// Makes a sample flat, in PyTorch's order.
struct Flatten {
  static constexpr std::string_view name = "Flatten";
  static constexpr Divisible divisible = Divisible::channelwise;

  static constexpr Shape output_shape(const Shape& input) { return {input.elements()}; }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    const Index channels = setup.input.rank() == 3 ? setup.inputs.size() : 1;
    return std::make_unique<detail::TransposeStage<B>>(setup.backend,
                                                       setup.outputs.size() / channels, channels);
  }
};

}  // namespace dlpar
