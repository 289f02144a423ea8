// The filters of a Winograd convolution at the points, and the way back for their gradient.
#pragma once

#include <dlpar/backend/cpu/conv/algorithm.hpp>
#include <dlpar/backend/cpu/conv/winograd_tiling.hpp>
#include <dlpar/backend/cpu/kernels/winograd_transform.hpp>

namespace dlpar::detail::cpu {

/// A matrix for each position in a tile: [position][panel][row][16].
template <class T>
struct PointMatrices {
  T* data = nullptr;
  Index panel_stride = 0;
  Index position_stride = 0;

  [[gnu::noinline]] static PointMatrices claim(Scratch<T>& scratch, Index positions, Index rows,
                                               Index columns) {
    const Index panel_stride = rows * panel_width;
    const Index position_stride = staggered(panels_in(columns) * panel_stride);
    return {scratch.take(positions * position_stride), panel_stride, position_stride};
  }

  /// One tile for each row of a panel, from `row` on.
  Tiles<T> tiles(Index points, Index panel, Index row = 0) const {
    return {data + panel * panel_stride + row * panel_width, points * position_stride,
            position_stride, panel_width};
  }
};

template <class T>
class WinogradFilters {
 public:
  WinogradFilters(Team& team, const WinogradKernels<T>& kernels, const ConvGroup& group,
                  const WinogradTiling& tiling)
      : team_(&team), kernels_(&kernels), group_(group), tiling_(tiling) {}

  /// Input channels by output channels. Holds the filters, or in the backward pass their gradient.
  const PointMatrices<T>& matrices() const { return matrices_; }
  /// Output channels by input channels.
  const PointMatrices<T>& transposed() const { return transposed_; }

  void claim_forward(Scratch<T>& scratch) {
    matrices_ = PointMatrices<T>::claim(scratch, tiling_.positions(), channels(), outputs());
    if (folds()) folded_ = scratch.take(folded_size());
  }

  void claim_backward(Scratch<T>& scratch) {
    claim_forward(scratch);
    transposed_ = PointMatrices<T>::claim(scratch, tiling_.positions(), outputs(), channels());
    transposed_taps_ = scratch.take(transposed_size(outputs(), taps(), channels()));
  }

  void spread(const T* weights) {
    const T* const filters = fold(weights);
    for_each_panel_of(outputs(), [&](Index panel) {
      kernels_->spread_filter(
          {filter_tiles(filters, panel), matrices_.tiles(tiling_.points(), panel), channels()});
    });
  }

  void spread_transposed(const T* weights) {
    transpose_weights(*team_, fold(weights), outputs(), taps(), channels(), transposed_taps_);
    const Index tap_stride = transposed_size(outputs(), 1, channels());
    for_each_panel_of(channels(), [&](Index panel) {
      const Tiles<const T> filters{transposed_taps_ + panel * outputs() * panel_width,
                                   tiling_.taps * tap_stride, tap_stride, panel_width};
      kernels_->spread_filter({filters, transposed_.tiles(tiling_.points(), panel), outputs()});
    });
  }

  void gather_gradient(T* gradient) {
    for_each_panel_of(outputs(), [&](Index panel) {
      kernels_->gather_filter({matrices_.tiles(tiling_.points(), panel),
                               filter_tiles(folds() ? folded_ : gradient, panel), channels()});
    });
    if (!folds()) return;
    for_each_tap([&](Index original, Index folded, Index size) {
      std::copy_n(folded_ + folded, size, gradient + original);
    });
  }

 private:
  Index channels() const { return tiling_.channels; }
  Index outputs() const { return group_.out_channels; }
  Index taps() const { return tiling_.taps * tiling_.taps; }
  bool folds() const { return group_.window.stride != 1; }
  Index folded_size() const { return whole_panels(outputs()) * taps() * channels(); }

  template <class U>
  Tiles<U> filter_tiles(U* filters, Index panel) const {
    const Index tap_stride = channels() * panel_width;
    return {filters + panel * taps() * tap_stride, tiling_.taps * tap_stride, tap_stride,
            panel_width};
  }

  void for_each_panel_of(Index count, FunctionRef<void(Index)> task) const {
    team_->split(panels_in(count), [&](Range panels, int) {
      for (Index panel = panels.begin; panel < panels.end; ++panel) task(panel);
    });
  }

  const T* fold(const T* weights) {
    if (!folds()) return weights;
    std::fill_n(folded_, folded_size(), T{});
    for_each_tap([&](Index original, Index folded, Index size) {
      std::copy_n(weights + original, size, folded_ + folded);
    });
    return folded_;
  }

  /// Says where each tap of each panel lies before folding and after.
  void for_each_tap(FunctionRef<void(Index original, Index folded, Index size)> task) const {
    const Size2 kernel = group_.window.kernel;
    const Size2 stride = group_.window.stride;
    const Index size = group_.in_channels * panel_width;
    Index original = 0;
    for (Index panel = 0; panel < panels_in(outputs()); ++panel) {
      for (Index y = 0; y < kernel.height; ++y) {
        for (Index x = 0; x < kernel.width; ++x, original += size) {
          const Index tap = y / stride.height * tiling_.taps + x / stride.width;
          const Index place_in_cell = y % stride.height * stride.width + x % stride.width;
          task(original, ((panel * taps() + tap) * stride.area() + place_in_cell) * size, size);
        }
      }
    }
  }

  Team* team_;
  const WinogradKernels<T>* kernels_;
  ConvGroup group_;
  WinogradTiling tiling_;
  PointMatrices<T> matrices_;
  PointMatrices<T> transposed_;
  T* folded_ = nullptr;
  T* transposed_taps_ = nullptr;
};

}  // namespace dlpar::detail::cpu
