// Winograd's algorithm along rows only, for 1 x k kernels and others that are not square. It has
// the three products of winograd.hpp, at 12 points. For 7 taps a tile of 6 outputs then takes 12
// multiplications in place of 42. Its transforms know where an image ends, so whole panels of
// channels need no copy.
#pragma once

#include <utility>

#include <dlpar/backend/cpu/conv/line_tiling.hpp>
#include <dlpar/backend/cpu/conv/point_matrices.hpp>

namespace dlpar::detail::cpu {

template <class T>
class LineWinogradConv final : public ConvAlgorithm<T> {
  using enum WinogradMatrix;

 public:
  LineWinogradConv(Context<T>& context, const ConvGroup& group, Index samples,
                   const LineTiling& tiling, bool only_group)
      : context_(&context),
        group_(group),
        tiling_(tiling),
        borrows_input_(only_group && group.in_channels % panel_width == 0),
        chunk_(std::clamp<Index>(tiling.depth * outputs() / (tiling.depth + outputs()), 48, 64)),
        images_(even_length(samples, ceil_div(chunk_, tiling.tiles()))) {
    chunk_ = even_length(images_ * tiling.tiles(), chunk_ + chunk_ / 2);
  }

  Staging staging() const override {
    const bool has_whole_panels = outputs() % panel_width == 0;
    return {.images = images_,
            .layout = borrows_input_ ? Staging::Input::borrowed : Staging::Input::paneled,
            .input = group_.padded_image(),
            .output = group_.output,
            .writes_any_output = has_whole_panels,
            .reads_any_output_gradient = has_whole_panels};
  }

  void claim_forward(Scratch<T>& scratch) override {
    filters_ = PointMatrices<T>::claim(scratch, line_points, tiling_.depth, outputs());
    inputs_ = PointMatrices<T>::claim(scratch, line_points, chunk_ | 1, tiling_.depth);
    outputs_ = PointMatrices<T>::claim(scratch, line_points, chunk_ | 1, outputs());
  }

  void begin_forward(const T* weights) override {
    if (group_.in_channels % panel_width != 0)
      std::fill_n(filters_.data, line_points * filters_.position_stride, T{});
    transform_filters(context_->kernels.spread_lines, const_cast<T*>(weights));
  }

  void forward(const ForwardImages<T>& images) override {
    for_each_chunk(images.count, [&](Range tiles) {
      transform_input(context_->kernels.spread_lines, tiles, images.input);
      multiply_points(*context_, line_points, tiles.size(), inputs_, tiling_.depth, filters_,
                      outputs_, outputs(), share(images.next, tiles));
      transform_output(context_->kernels.gather_lines, tiles, images.output, images.finish);
    });
  }

  void claim_backward(Scratch<T>& scratch) override {
    claim_forward(scratch);
    transposed_ = PointMatrices<T>::claim(scratch, line_points, outputs(), tiling_.depth);
  }

  void begin_backward(const GroupWeights<T>& weights) override {
    weights_ = weights;
    has_gradient_ = false;
    if (!weights.passes_gradient) return;
    begin_forward(weights.values);
    for (Index point = 0; point < line_points; ++point) {
      transpose_weights(context_->team, filters_.data + point * filters_.position_stride, outputs(),
                        1, tiling_.depth, transposed_.data + point * transposed_.position_stride);
    }
  }

  void backward(const BackwardImages<T>& images) override {
    const KernelTable<T>& kernels = context_->kernels;
    for_each_chunk(images.count, [&](Range tiles) {
      transform_output(kernels.spread_lines, tiles, images.output_gradient, {});
      if (weights_.gradient != nullptr) {
        transform_input(kernels.spread_lines, tiles, images.input);
        add_filter_gradient(*context_, line_points, tiles.size(), inputs_, tiling_.depth, outputs_,
                            outputs(), filters_, share(images.next_outputs, tiles),
                            std::exchange(has_gradient_, true));
      }
      if (weights_.passes_gradient) {
        multiply_points(*context_, line_points, tiles.size(), outputs_, outputs(), transposed_,
                        inputs_, tiling_.depth, share(images.next_inputs, tiles));
        transform_input(kernels.gather_lines, tiles, images.input_gradient);
      }
    });
  }

  void end_backward() override {
    if (weights_.gradient != nullptr)
      transform_filters(context_->kernels.gather_lines, weights_.gradient);
  }

 private:
  /// Its taps lie a stride apart in a row of the kernel.
  struct Piece {
    Index row;
    Index first_tap;
    Index taps;
  };

  /// Tiles that lie side by side.
  struct Run {
    Index image;
    Index y;
    Index x;  ///< Of the first output.
    Range in_chunk;
  };

  Index outputs() const { return group_.out_channels; }

  UpcomingPair<T> share(const UpcomingPair<T>& next, Range tiles) const {
    return share_of(next, tiles, images_ * tiling_.tiles());
  }

  Piece piece_of(Index number) const {
    const Index stride = group_.window.stride.width;
    const Index first =
        number / tiling_.parts % tiling_.phases + number % tiling_.parts * tiling_.taps * stride;
    const Index left = std::max<Index>(group_.window.kernel.width - first, 0);
    return {number / (tiling_.parts * tiling_.phases), first,
            std::min(ceil_div(left, stride), tiling_.taps)};
  }

  void for_each_chunk(Index images, FunctionRef<void(Range)> task) const {
    const Index all = images * tiling_.tiles();
    for (Index first = 0; first < all; first += chunk_) task(piece(first, chunk_, all));
  }

  /// Tiles and pieces overlap in the input, so threads take whole panels.
  void for_each_run(Range tiles, Index channels,
                    FunctionRef<void(const Run&, Index panel)> task) const {
    const Index dilation = group_.window.dilation.width;
    context_->team.split(panels_in(channels), [&](Range panels, int) {
      for (Index tile = tiles.begin; tile < tiles.end;) {
        const Index line = tile / tiling_.across % tiling_.lines;
        const Index along = tile % tiling_.across;
        const Range own = piece(tile - tiles.begin, tiling_.across - along, tiles.size());
        const Run run{tile / tiling_.tiles(), line / dilation,
                      line % dilation + along * tiling_.outputs() * dilation, own};
        for (Index panel = panels.begin; panel < panels.end; ++panel) task(run, panel);
        tile += own.size();
      }
    });
  }

  /// Over every `step`th pixel of a row, from `x` on, which may lie outside it.
  LineRun<T> lines_of(const Run& run, T* row, Index pixel_stride, Index width, Index x, Index step,
                      const PointMatrices<T>& points, Index panel) const {
    const Index phase = (x % step + step) % step;
    return {.matrix = nullptr,
            .count = run.in_chunk.size(),
            .columns = 0,
            .values = row,
            .start = x * pixel_stride,
            .column_stride = step * pixel_stride,
            .line_stride = tiling_.outputs() * step * pixel_stride,
            .first = (x - phase) / step,
            .advance = tiling_.outputs(),
            .places = ceil_div(width - phase, step),
            .points = points.data + panel * points.panel_stride + run.in_chunk.begin * panel_width,
            .point_stride = points.position_stride};
  }

  void transform_input(Kernel<LineRun<T>> kernel, Range tiles, Images<T> images) const {
    const Window& window = group_.window;
    if (!borrows_input_) images.data = images.at(window.padding.height, window.padding.width, 0);
    for_each_run(tiles, group_.in_channels, [&](const Run& run, Index panel) {
      for (Index number = 0; number < tiling_.pieces; ++number) {
        const Piece own = piece_of(number);
        const Index y =
            run.y * window.stride.height + own.row * window.dilation.height - window.padding.height;
        const bool exists = y >= 0 && y < group_.image.height;
        LineRun<T> lines =
            lines_of(run, images.from(run.image).at(exists ? y : 0, 0, panel * panel_width),
                     images.pixel_stride, group_.image.width,
                     run.x * window.stride.width + own.first_tap * window.dilation.width -
                         window.padding.width,
                     window.stride.width * window.dilation.width, inputs_,
                     number * panels_in(group_.in_channels) + panel);
        lines.matrix = &line_matrix<T, input>;
        lines.columns = exists ? line_points : 0;
        lines.accumulate = true;
        kernel(lines);
      }
    });
  }

  void transform_output(Kernel<LineRun<T>> kernel, Range tiles, Images<T> images,
                        Activation<T> finish) const {
    for_each_run(tiles, outputs(), [&](const Run& run, Index panel) {
      LineRun<T> lines = lines_of(run, images.from(run.image).at(run.y, 0, panel * panel_width),
                                  images.pixel_stride, group_.output.width, run.x,
                                  group_.window.dilation.width, outputs_, panel);
      lines.matrix = &line_matrix<T, output>;
      lines.columns = tiling_.outputs();
      lines.activation = finish.from(panel * panel_width);
      kernel(lines);
    });
  }

  void transform_filters(Kernel<LineRun<T>> kernel, T* weights) const {
    const Index tap_stride = group_.in_channels * panel_width;
    context_->team.split(panels_in(outputs()), [&](Range panels, int) {
      for (Index panel = panels.begin; panel < panels.end; ++panel) {
        for (Index number = 0; number < tiling_.pieces; ++number) {
          const Piece own = piece_of(number);
          kernel({.matrix = &line_matrix<T, filter>,
                  .count = group_.in_channels,
                  .columns = own.taps,
                  .values = weights + panel * group_.depth() * panel_width,
                  .start = (own.row * group_.window.kernel.width + own.first_tap) * tap_stride,
                  .column_stride = group_.window.stride.width * tap_stride,
                  .line_stride = panel_width,
                  .first = 0,
                  .advance = 0,
                  .places = own.taps,
                  .points = filters_.data + panel * filters_.panel_stride +
                            number * whole_panels(group_.in_channels) * panel_width,
                  .point_stride = filters_.position_stride});
        }
      }
    });
  }

  Context<T>* context_;
  ConvGroup group_;
  LineTiling tiling_;
  bool borrows_input_;
  Index chunk_;  // tiles at a time
  Index images_;
  PointMatrices<T> filters_;  // U, then dU
  PointMatrices<T> transposed_;
  PointMatrices<T> inputs_;   // V, then dV
  PointMatrices<T> outputs_;  // M or dM
  GroupWeights<T> weights_;
  bool has_gradient_ = false;
};

}  // namespace dlpar::detail::cpu
