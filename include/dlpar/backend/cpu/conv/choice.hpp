// Picks a convolution's algorithm from its sizes alone, so that a run repeats bit for bit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <new>
#include <type_traits>

#include <dlpar/backend/cpu/conv/depthwise.hpp>
#include <dlpar/backend/cpu/conv/direct.hpp>
#include <dlpar/backend/cpu/conv/winograd.hpp>

namespace dlpar::detail::cpu {

/// Holds the algorithm in place, so that a new batch size allocates nothing.
template <class T>
class AlgorithmChoice {
 public:
  ConvAlgorithm<T>& choose(Context<T>& context, const ConvProblem& problem, const ConvGroup& group,
                           Index samples) {
    if (is_depthwise(problem)) return emplace<DepthwiseConv<T>>(context, group, samples);

    const double rival = context.convolution == ConvolutionAlgorithm::automatic
                             ? group.multiplications()
                             : std::numeric_limits<double>::max();
    const auto tiling = cheapest_tiling(group, samples, rival);
    if (tiling && context.convolution != ConvolutionAlgorithm::direct) {
      for (const WinogradKernels<T>& kernels : context.kernels.winograd) {
        if (kernels.outputs == tiling->outputs && kernels.taps == tiling->taps)
          return emplace<WinogradConv<T>>(context, group, samples, kernels, *tiling);
      }
    }
    return emplace<DirectConv<T>>(context, group, samples,
                                  group.in_channels == problem.in_channels);
  }

 private:
  template <class Algorithm, class... Arguments>
    requires std::is_trivially_destructible_v<Algorithm>
  Algorithm& emplace(Context<T>& context, const Arguments&... arguments) {
    return *new (room_) Algorithm(context, arguments...);
  }

  alignas(std::max_align_t) std::byte
      room_[std::max({sizeof(DirectConv<T>), sizeof(WinogradConv<T>), sizeof(DepthwiseConv<T>)})];
};

}  // namespace dlpar::detail::cpu
