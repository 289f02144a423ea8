// The layers that make an image a sequence for a vision transformer.
#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include <dlpar/graph/stage.hpp>
#include <dlpar/nn/sequences/padding.hpp>

namespace dlpar {
namespace detail {

/// Copies each sample, after a row of its own if it has a parameter. A channels-last image already
/// lies like a sequence.
template <Backend B>
class PrefixStage final : public Stage<B> {
 public:
  explicit PrefixStage(const StageSetup<B>& setup)
      : backend_(setup.backend),
        row_(setup.parameters.empty() ? nullptr : &setup.parameters[0]),
        prefix_(row_ != nullptr ? setup.input[1] : 0),
        size_(setup.input.elements()) {}

  Needs prepare(const Workload& /*workload*/) override {
    return {.reads_input = false, .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    if (pass.samples == 0) return;
    if (row_ != nullptr)
      backend_.copy_rows(pass.samples, prefix_, row_->values, 0, pass.output, prefix_ + size_);
    backend_.copy_rows(pass.samples, size_, pass.input, size_, pass.output.subspan(prefix_),
                       prefix_ + size_);
  }

  void backward(const Pass<B>& pass) override {
    const ConstValues<B> dy = pass.output_gradient;
    if (row_ != nullptr) {
      backend_.reduce_rows(pass.samples, Entry<ConstValues<B>>{dy, 1, prefix_ + size_}, Sum{},
                           typename B::Scalar{}, row_->gradient);
    }
    if (pass.input_gradient.empty()) return;
    backend_.copy_rows(pass.samples, size_, dy.subspan(prefix_), prefix_ + size_,
                       pass.input_gradient, size_);
  }

 private:
  B& backend_;
  const Parameter<B>* row_;
  Index prefix_;
  Index size_;
};

}  // namespace detail

/// [channels, height, width] becomes [height x width, channels], row by row.
struct FlattenPixels {
  static constexpr std::string_view name = "FlattenPixels";

  static constexpr Shape output_shape(const Shape& input) {
    return {detail::image_size(input).area(), input[0]};
  }

  static void list_fields(detail::FieldsOf<FlattenPixels> /*field*/) {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::PrefixStage<B>>(setup);
  }
};

/// Puts a learnt token, `cls_token`, before the others.
struct ClassToken {
  static constexpr std::string_view name = "ClassToken";
  static constexpr Divisible divisible = Divisible::samples_suffice;

  double deviation = 0.02;

  static constexpr Shape output_shape(const Shape& input) {
    detail::require_sequence(input);
    return {input[0] + 1, input[1]};
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    return {{.name = "cls_token", .shape = {input[1]}, .variance = deviation * deviation}};
  }

  static void list_fields(detail::FieldsOf<ClassToken> /*field*/) {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::PrefixStage<B>>(setup);
  }
};

}  // namespace dlpar
