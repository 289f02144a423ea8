// Picks a convolution's algorithm from its sizes alone, so that a run repeats bit for bit.
#pragma once

#include <limits>
#include <optional>

#include <dlpar/backend/cpu/conv/depthwise.hpp>
#include <dlpar/backend/cpu/conv/direct.hpp>
#include <dlpar/backend/cpu/conv/pointwise.hpp>
#include <dlpar/backend/cpu/conv/winograd.hpp>

namespace dlpar::detail::cpu {

/// Holds the algorithm in place, so that a new batch size allocates nothing.
template <class T>
class AlgorithmChoice {
 public:
  ConvAlgorithm<T>& choose(Context<T>& context, const ConvProblem& problem, const ConvGroup& group,
                           Index samples) {
    if (is_depthwise(problem)) return depthwise_.emplace(context, group, samples);
    if (is_pointwise(problem)) return pointwise_.emplace(context, group, samples);

    const double rival = context.convolution == ConvolutionAlgorithm::automatic
                             ? group.multiplications()
                             : std::numeric_limits<double>::max();
    const auto tiling = cheapest_tiling(group, samples, rival);
    if (tiling && context.convolution != ConvolutionAlgorithm::direct) {
      for (const WinogradKernels<T>& kernels : context.kernels.winograd) {
        if (kernels.outputs == tiling->outputs && kernels.taps == tiling->taps)
          return winograd_.emplace(context, group, samples, kernels, *tiling);
      }
    }
    return direct_.emplace(context, group, samples, group.in_channels == problem.in_channels);
  }

 private:
  std::optional<DirectConv<T>> direct_;
  std::optional<WinogradConv<T>> winograd_;
  std::optional<PointwiseConv<T>> pointwise_;
  std::optional<DepthwiseConv<T>> depthwise_;
};

}  // namespace dlpar::detail::cpu
