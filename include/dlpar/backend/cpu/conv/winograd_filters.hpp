// The filters of a Winograd convolution at the points, and the way back for their gradient.
#pragma once

#include <utility>

#include <dlpar/backend/cpu/conv/point_matrices.hpp>
#include <dlpar/backend/cpu/conv/winograd_tiling.hpp>
#include <dlpar/backend/cpu/kernels/winograd_transform.hpp>

namespace dlpar::detail::cpu {

template <class T>
class WinogradFilters {
 public:
  WinogradFilters(Context<T>& context, const WinogradKernels<T>& kernels, const ConvGroup& group,
                  const WinogradTiling& tiling, Index samples)
      : context_(&context),
        kernels_(&kernels),
        group_(group),
        tiling_(tiling),
        streams_(tiling.streams_filters(group.out_channels, samples)),
        // A small block stays in L2. But the tiles are read for each block, so many call for a
        // large one.
        block_(samples * tiling.tiles.area() <= 64 ? Size2{32, 32} : Size2{96, 64}) {}

  /// If so, all tiles of a pass must come at once.
  bool streams() const { return streams_; }

  void claim_forward(Scratch<T>& scratch) {
    const Index positions = tiling_.positions();
    matrices_ = streams_ ? PointMatrices<T>::claim(scratch, positions * context_->team.size(),
                                                   block_.height, block_.width)
                         : PointMatrices<T>::claim(scratch, positions, channels(), outputs());
    if (folds()) folded_ = scratch.take(folded_size());
  }

  void claim_backward(Scratch<T>& scratch) {
    claim_forward(scratch);
    if (!streams_)
      transposed_ = PointMatrices<T>::claim(scratch, tiling_.positions(), outputs(), channels());
    transposed_taps_ = scratch.take(transposed_size(outputs(), taps(), channels()));
  }

  void begin_forward(const T* weights) {
    begin(filters_at(const_cast<T*>(fold(weights))), matrices_);
  }

  void begin_backward(const GroupWeights<T>& weights) {
    gradient_ = weights.gradient;
    has_gradient_ = false;
    if (!weights.passes_gradient) return;
    transpose_weights(context_->team, fold(weights.values), outputs(), taps(), channels(),
                      transposed_taps_);
    begin({transposed_taps_, outputs(), channels(), transposed_size(outputs(), 1, channels()),
           outputs() * panel_width},
          transposed_);
  }

  /// M = V U, or in the backward pass dV = dM Ut.
  void multiply(Index count, const PointMatrices<T>& tiles, const PointMatrices<T>& result,
                const UpcomingPair<T>& next) const {
    if (!streams_) {
      return multiply_points(*context_, tiling_.positions(), count, tiles, taps_.rows, spread_,
                             result, taps_.columns, next);
    }
    for_each_block(taps_, [&](Range rows, Range columns, const PointMatrices<T>& block) {
      transform(Direction::spread, taps_, rows, columns, block);
      multiply_points(*context_, tiling_.positions(), count, tiles.from(rows.begin), rows.size(),
                      block, result.from(columns.begin), columns.size(), {}, rows.begin > 0);
    });
  }

  /// dU += Vt dM
  void add_gradient(Index count, const PointMatrices<T>& inputs, const PointMatrices<T>& gradients,
                    const UpcomingPair<T>& next) {
    if (!streams_) {
      return add_filter_gradient(*context_, tiling_.positions(), count, inputs, channels(),
                                 gradients, outputs(), matrices_, next,
                                 std::exchange(has_gradient_, true));
    }
    for_each_block(gradient_taps(), [&](Range rows, Range columns, const PointMatrices<T>& block) {
      add_filter_gradient(*context_, tiling_.positions(), count, inputs.from(rows.begin),
                          rows.size(), gradients.from(columns.begin), columns.size(), block, {},
                          false);
      transform(Direction::gather, gradient_taps(), rows, columns, block);
    });
  }

  void end_backward() const {
    if (gradient_ == nullptr) return;
    if (!streams_) transform_all(Direction::gather, gradient_taps(), matrices_);
    if (!folds()) return;
    for_each_tap([&](Index original, Index folded, Index size) {
      std::copy_n(folded_ + folded, size, gradient_ + original);
    });
  }

 private:
  /// A matrix for each tap, in panels of columns.
  struct TapMatrices {
    T* data = nullptr;
    Index rows = 0;
    Index columns = 0;
    Index tap_stride = 0;
    Index panel_stride = 0;
  };

  Index channels() const { return tiling_.channels; }
  Index outputs() const { return group_.out_channels; }
  Index taps() const { return tiling_.taps * tiling_.taps; }
  bool folds() const { return group_.window.stride != 1; }
  Index folded_size() const { return whole_panels(outputs()) * taps() * channels(); }

  TapMatrices filters_at(T* filters) const {
    return {filters, channels(), outputs(), channels() * panel_width,
            taps() * channels() * panel_width};
  }
  TapMatrices gradient_taps() const { return filters_at(folds() ? folded_ : gradient_); }

  void begin(const TapMatrices& matrices, const PointMatrices<T>& room) {
    taps_ = matrices;
    spread_ = room;
    if (!streams_) transform_all(Direction::spread, matrices, room);
  }

  /// Between a block of `matrices` and the start of `points`.
  void transform(Direction way, const TapMatrices& matrices, Range rows, Range columns,
                 const PointMatrices<T>& points) const {
    for (Index panel = 0; panel < panels_in(columns.size()); ++panel) {
      const Tiles<T> own{matrices.data +
                             (columns.begin / panel_width + panel) * matrices.panel_stride +
                             rows.begin * panel_width,
                         tiling_.taps * matrices.tap_stride, matrices.tap_stride, panel_width};
      const Tiles<T> spread = points.tiles(tiling_.points(), panel);
      way == Direction::spread ? kernels_->spread_filter({own, spread, rows.size()})
                               : kernels_->gather_filter({spread, own, rows.size()});
    }
  }

  void transform_all(Direction way, const TapMatrices& matrices,
                     const PointMatrices<T>& points) const {
    context_->team.split(panels_in(matrices.columns), [&](Range panels, int) {
      const Range columns{panels.begin * panel_width, panels.end * panel_width};
      transform(way, matrices, {0, matrices.rows}, columns, points.from(columns.begin));
    });
  }

  /// Threads take whole columns, and each has room for a block.
  void for_each_block(
      const TapMatrices& matrices,
      FunctionRef<void(Range rows, Range columns, const PointMatrices<T>& room)> task) const {
    context_->team.split(ceil_div(matrices.columns, block_.width), [&](Range own, int thread) {
      PointMatrices<T> room = matrices_;
      room.data += thread * tiling_.positions() * room.position_stride;
      for (Index i = own.begin; i < own.end; ++i) {
        for (Index row = 0; row < matrices.rows; row += block_.height)
          task(piece(row, block_.height, matrices.rows),
               piece(i * block_.width, block_.width, matrices.columns), room);
      }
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

  Context<T>* context_;
  const WinogradKernels<T>* kernels_;
  ConvGroup group_;
  WinogradTiling tiling_;
  bool streams_;
  Size2 block_;
  PointMatrices<T> matrices_;  // U or dU, or else the room for their blocks
  PointMatrices<T> transposed_;
  TapMatrices taps_;  // those that this pass multiplies by
  PointMatrices<T> spread_;
  T* gradient_ = nullptr;
  bool has_gradient_ = false;
  T* folded_ = nullptr;
  T* transposed_taps_ = nullptr;
};

}  // namespace dlpar::detail::cpu
