#pragma once

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {

namespace detail {

template <PoolProblem::Kind Kind>
struct Pool2d {
  static constexpr bool takes_max = Kind == PoolProblem::Kind::max;
  static constexpr std::string_view name = takes_max ? "MaxPool2d" : "AvgPool2d";
  static constexpr Divisible divisible = Divisible::channelwise;
  static constexpr bool takes_bfloat16 = true;

  Size2 kernel = 0;
  Size2 stride = kernel;
  Size2 padding = 0;

  constexpr Shape output_shape(const Shape& input) const {
    const Size2 output = window().output(image_size(input));
    if (2 * padding.height > kernel.height || 2 * padding.width > kernel.width) {
      throw ShapeError("the padding must be at most half the kernel");
    }
    // A place in a window is kept as a float.
    if (kernel.area() > Index{1} << 24) throw ShapeError("a window has at most 2^24 pixels");
    return {input[0], output.height, output.width};
  }

  constexpr Index flops(const Shape& input) const {
    return output_shape(input).elements() * kernel.area();
  }

  constexpr bool join(Epilogue& epilogue) const {
    if (!takes_max || epilogue.max_pool) return false;
    epilogue.max_pool = window();
    return true;
  }

  std::string settings() const {
    return list_settings({{"kernel", kernel}, {"stride", stride}, {"padding", padding}});
  }

  void list_fields(FieldsOf<Pool2d> field) {
    field("kernel", kernel);
    if (stride == 0) stride = kernel;
    field("stride", stride)("padding", padding);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return stage_of<OperationStage, typename B::Pooling>(
        setup, PoolProblem{Kind, image_size(setup.input), setup.inputs.size(), window()});
  }

 private:
  constexpr Window window() const { return {kernel, stride, padding}; }
};

}  // namespace detail

/// PyTorch's `MaxPool2d`. Padding never wins.
using MaxPool2d = detail::Pool2d<detail::PoolProblem::Kind::max>;

/// PyTorch's `AvgPool2d`. Padding counts as zeros.
using AvgPool2d = detail::Pool2d<detail::PoolProblem::Kind::average>;

}  // namespace dlpar
