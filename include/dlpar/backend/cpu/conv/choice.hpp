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

    ConvAlgorithm<T>* best =
        &direct_.emplace(context, group, samples, group.in_channels == problem.in_channels);
    if (context.convolution == ConvolutionAlgorithm::direct) return *best;
    double least = context.convolution == ConvolutionAlgorithm::automatic
                       ? DirectConv<T>::cost(group)
                       : std::numeric_limits<double>::infinity();
    for (const WinogradKernels<T>& kernels : context.kernels.winograd) {
      const auto tiling = WinogradTiling::of(group, kernels.outputs, kernels.taps);
      if (!tiling || !tiling->accurate_for(samples)) continue;
      const double cost = tiling->cost(group.out_channels, samples);
      if (cost >= least) continue;
      least = cost;
      best = &winograd_.emplace(context, group, samples, kernels, *tiling);
    }
    return *best;
  }

 private:
  std::optional<DirectConv<T>> direct_;
  std::optional<WinogradConv<T>> winograd_;
  std::optional<PointwiseConv<T>> pointwise_;
  std::optional<DepthwiseConv<T>> depthwise_;
};

}  // namespace dlpar::detail::cpu
