#pragma once

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/nn/layers/batch_norm_operation.hpp>
#include <dlpar/nn/layers/batch_norm_stage.hpp>

namespace dlpar {

/// PyTorch's `BatchNorm2d` on images, and `BatchNorm1d` on flat samples. In training its statistics
/// are those of the samples of all workers, so the plan does not change them.
struct BatchNorm {
  static constexpr std::string_view name = "BatchNorm";
  static constexpr Divisible divisible = Divisible::channelwise;
  static constexpr detail::FusionOf<BatchNorm> fusion{detail::Fusion::rows};
  static constexpr bool takes_bfloat16 = true;

  /// If positive, each run of this many samples has statistics of its own, and moves the running
  /// ones in its turn.
  Index group = 0;
  /// Training uses the running statistics too, and leaves them alone. The weights still learn.
  bool frozen = false;
  double momentum = 0.1;
  double eps = 1e-5;

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() != 1 && input.rank() != 3)
      throw ShapeError("it needs an image or a flat input");
    if (group < 0) throw ShapeError("group must not be negative");
    if (group == 1 && !frozen && input.elements() == input[0])
      throw ShapeError("a group of 1 has one value for each channel, and so no variance");
    if (!(momentum >= 0 && momentum <= 1)) throw ShapeError("momentum must be from 0 to 1");
    if (!(eps > 0)) throw ShapeError("eps must be positive");
    return input;
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    std::vector<ParameterSpec> specs = detail::scale_and_shift(input[0]);
    const Change change = frozen ? Change::never : Change::by_forward_pass;
    specs.push_back({.name = "running_mean", .shape = {input[0]}, .change = change});
    specs.push_back({.name = "running_var", .shape = {input[0]}, .initial = 1, .change = change});
    return specs;
  }

  static constexpr Index flops(const Shape& input) { return 7 * input.elements(); }
  static constexpr bool absorbs(const Shape& /*input*/, const detail::Epilogue& epilogue) {
    return !epilogue.max_pool;
  }
  /// When serving, it is folded into the product before it.
  constexpr double eps_of_fold() const { return eps; }

  constexpr Index statistics_group() const { return group; }

  std::string settings() const { return detail::list_settings({{"eps", eps}}); }
  std::string training_settings() const {
    return detail::list_settings({{"group", group}, {"momentum", momentum}});
  }

  void list_fields(detail::FieldsOf<BatchNorm> field) {
    field("group", group)("frozen", frozen)("momentum", momentum)("eps", eps);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    if constexpr (requires { typename B::BatchNorm; }) {
      return detail::stage_of<detail::NormOperationStage, typename B::BatchNorm>(setup, group,
                                                                                 momentum, eps);
    } else {
      return std::make_unique<detail::BatchNormStage<B>>(setup, group, momentum, eps);
    }
  }
};

}  // namespace dlpar
