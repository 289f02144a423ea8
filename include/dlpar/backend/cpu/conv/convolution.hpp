#pragma once

#include <optional>
#include <utility>

#include <dlpar/backend/cpu/conv/depthwise.hpp>
#include <dlpar/backend/cpu/conv/staged_convolution.hpp>

namespace dlpar::detail::cpu {

/// An image that is one pixel wide lies in memory like one that is one pixel high, and kernels work
/// along rows.
inline ConvProblem laid_flat(ConvProblem problem) {
  const auto is_upright = [](const Window& window) {
    return window.kernel.width == 1 && window.padding.width == 0;
  };
  const auto turn = [](Window& window) {
    for (Size2* const size : {&window.kernel, &window.stride, &window.padding, &window.dilation})
      std::swap(size->height, size->width);
  };
  std::optional<Window>& pool = problem.epilogue.max_pool;
  if (problem.image.width > 1 || !is_upright(problem.window) || (pool && !is_upright(*pool)))
    return problem;
  std::swap(problem.image.height, problem.image.width);
  turn(problem.window);
  if (pool) turn(*pool);
  return problem;
}

template <class B>
class Convolution {
 public:
  Convolution(B& backend, const ConvProblem& problem) {
    auto& context = backend.context().with_all_kernels();
    if (!problem.is_depthwise()) {
      staged_.emplace(context, laid_flat(problem));
    } else if (problem.epilogue.max_pool) {
      throw Error("a depthwise convolution cannot pool its output");
    } else {
      depthwise_.emplace(context, laid_flat(problem));
    }
  }

  Needs prepare(Index samples, Mode mode) {
    return staged_ ? staged_->prepare(samples, mode) : depthwise_->prepare(samples, mode);
  }
  void forward(const Buffers<B>& buffers, const Weights<B>& weights) {
    staged_ ? staged_->forward(buffers, weights) : depthwise_->forward(buffers, weights);
  }
  void backward(const Buffers<B>& buffers, const Weights<B>& weights) {
    staged_ ? staged_->backward(buffers, weights) : depthwise_->backward(buffers, weights);
  }

 private:
  std::optional<StagedConvolution<B>> staged_;
  std::optional<DepthwiseConvolution<B>> depthwise_;
};

}  // namespace dlpar::detail::cpu
