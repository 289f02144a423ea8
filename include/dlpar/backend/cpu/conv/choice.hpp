// Picks a convolution's algorithm from its sizes alone, so that a run repeats bit for bit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <new>
#include <type_traits>

#include <dlpar/backend/cpu/conv/direct.hpp>
#include <dlpar/backend/cpu/conv/line_winograd.hpp>
#include <dlpar/backend/cpu/conv/winograd.hpp>

namespace dlpar::detail::cpu {

/// Holds the algorithm in place, so that a new batch size allocates nothing.
template <class T>
class AlgorithmChoice {
 public:
  ConvAlgorithm<T>& choose(Context<T>& context, const ConvProblem& problem, const ConvGroup& group,
                           Index samples) {
    const bool only_group = group.in_channels == problem.in_channels;
    if (context.convolution == ConvolutionAlgorithm::direct)
      return emplace<DirectConv<T>>(context, group, samples, only_group);

    const bool is_automatic = context.convolution == ConvolutionAlgorithm::automatic;
    const double direct =
        is_automatic ? group.multiplications() : std::numeric_limits<double>::max();
    const auto lines = context.kernels.spread_lines != nullptr
                           ? cheapest_lines(group, samples, direct)
                           : std::nullopt;
    const double rival = lines && is_automatic ? lines->cost(group.out_channels, samples) : direct;
    if (const auto tiling = cheapest_tiling(group, samples, rival)) {
      for (const WinogradKernels<T>& kernels : context.kernels.winograd) {
        if (kernels.outputs == tiling->outputs && kernels.taps == tiling->taps)
          return emplace<WinogradConv<T>>(context, group, samples, kernels, *tiling);
      }
    }
    if (lines) return emplace<LineWinogradConv<T>>(context, group, samples, *lines, only_group);
    return emplace<DirectConv<T>>(context, group, samples, only_group);
  }

 private:
  template <class Algorithm, class... Arguments>
    requires std::is_trivially_destructible_v<Algorithm>
  Algorithm& emplace(Context<T>& context, const Arguments&... arguments) {
    return *new (room_) Algorithm(context, arguments...);
  }

  alignas(std::max_align_t) std::byte room_[std::max(
      {sizeof(DirectConv<T>), sizeof(WinogradConv<T>), sizeof(LineWinogradConv<T>)})];
};

}  // namespace dlpar::detail::cpu
