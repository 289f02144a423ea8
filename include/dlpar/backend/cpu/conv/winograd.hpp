// Winograd convolution. Tiles of the input are spread to the points (V), and so are the filters
// (U); at each position of a tile the convolution is then a plain product over channels:
//
//   M = V U        dU += Vt dM        dV = dM Ut
//
// Both gradients share dM, the spread gradient of the output. F(7, 3) needs 81 multiplications
// where the direct algorithm needs 441.
#pragma once

#include <dlpar/backend/cpu/conv/winograd_filters.hpp>
#include <dlpar/backend/cpu/product.hpp>

namespace dlpar::detail::cpu {

template <class T>
class WinogradConv final : public ConvAlgorithm<T> {
 public:
  WinogradConv(Context<T>& context, const ConvGroup& group, Index samples,
               const WinogradKernels<T>& kernels, const WinogradTiling& tiling)
      : context_(&context),
        kernels_(&kernels),
        group_(group),
        tiling_(tiling),
        filters_(context, kernels, group, tiling, samples) {
    const Index tiles = tiling.tiles.area();
    const Index wanted = filters_.streams() ? std::max<Index>(samples, 1) * tiles : tiles_at_once();
    images_ = even_length(samples, std::max<Index>((wanted + tiles / 2) / tiles, 1));
    tiles_of_image_ = even_length(tiles, wanted + wanted / 2);
  }

  Staging staging() const override {
    const Size2 stride = group_.window.stride;
    const Size2 padded = group_.padded_image();
    const Size2 output{tiling_.tiles.height * tiling_.outputs,
                       tiling_.tiles.width * tiling_.outputs};
    return {
        .images = images_,
        .layout = stride == 1 ? Staging::Input::paneled : Staging::Input::folded,
        .input = {std::max(output.height + tiling_.taps - 1,
                           ceil_div(padded.height, stride.height)),
                  std::max(output.width + tiling_.taps - 1, ceil_div(padded.width, stride.width))},
        .output = output};
  }

  void claim_forward(Scratch<T>& scratch) override {
    filters_.claim_forward(scratch);
    claim_tiles(scratch);
  }

  void begin_forward(const T* weights) override { filters_.begin_forward(weights); }

  void forward(const ForwardImages<T>& images) override {
    for_each_chunk(images.count, [&](const Chunk& chunk) {
      spread(kernels_->spread_input, chunk, images.input, inputs_, tiling_.channels);
      filters_.multiply(chunk.size(), inputs_, outputs_, share(images.next, chunk));
      gather(kernels_->gather_output, chunk, outputs_, images.output, group_.out_channels,
             images.finish);
    });
  }

  void claim_backward(Scratch<T>& scratch) override {
    filters_.claim_backward(scratch);
    claim_tiles(scratch);
  }

  void begin_backward(const GroupWeights<T>& weights) override {
    weights_ = weights;
    filters_.begin_backward(weights);
  }

  void backward(const BackwardImages<T>& images) override {
    for_each_chunk(images.count, [&](const Chunk& chunk) {
      spread(kernels_->spread_output, chunk, images.output_gradient, outputs_, group_.out_channels);
      if (weights_.gradient != nullptr) {
        spread(kernels_->spread_input, chunk, images.input, inputs_, tiling_.channels);
        filters_.add_gradient(chunk.size(), inputs_, outputs_, share(images.next_outputs, chunk));
      }
      if (weights_.passes_gradient) {
        filters_.multiply(chunk.size(), outputs_, inputs_, share(images.next_inputs, chunk));
        gather(kernels_->gather_input, chunk, inputs_, images.input_gradient, tiling_.channels, {});
      }
    });
  }

  void end_backward() override { filters_.end_backward(); }

 private:
  /// The same tiles of some images: all tiles of small images, or a part of one large image.
  struct Chunk {
    Index images;
    Range tiles;

    Index size() const { return images * tiles.size(); }
  };

  /// Each chunk reads all filters, so larger filters call for larger chunks; but the tiles of a
  /// small chunk stay closer to the processor.
  Index tiles_at_once() const {
    const Index inputs = tiling_.channels;
    const Index outputs = group_.out_channels;
    return std::clamp<Index>(inputs * outputs / (inputs + outputs), 48, 64);
  }

  UpcomingPair<T> share(const UpcomingPair<T>& next, const Chunk& chunk) const {
    return share_of(next, chunk.tiles, tiling_.tiles.area());
  }

  void claim_tiles(Scratch<T>& scratch) {
    const Index rows = (images_ * tiles_of_image_) | 1;
    inputs_ = PointMatrices<T>::claim(scratch, tiling_.positions(), rows, tiling_.channels);
    outputs_ = PointMatrices<T>::claim(scratch, tiling_.positions(), rows, group_.out_channels);
  }

  void for_each_chunk(Index images, FunctionRef<void(const Chunk&)> task) const {
    for (Index tile = 0; tile < tiling_.tiles.area(); tile += tiles_of_image_) {
      task({images, piece(tile, tiles_of_image_, tiling_.tiles.area())});
    }
  }

  using RunTask = FunctionRef<void(Tiles<T> pixels, Tiles<T> points, Index count, Index channel)>;

  /// A run is one panel of the tiles that lie side by side in an image. Tiles of one image may
  /// overlap, so threads take whole panels of whole images.
  void for_each_run(const Chunk& chunk, Images<T> images, const PointMatrices<T>& matrices,
                    Index channels, RunTask task) const {
    const Index panels = panels_in(channels);
    context_->team.split(chunk.images * panels, [&](Range items, int) {
      // Panel by panel, so that the matrices are swept in order.
      for (Index panel = 0; panel < panels; ++panel) {
        for (Index image = 0; image < chunk.images; ++image) {
          const Index item = image * panels + panel;
          if (item < items.begin || item >= items.end) continue;
          for_each_run_of(chunk.tiles, images.from(image), panel * panel_width,
                          matrices.tiles(tiling_.points(), panel, image * chunk.tiles.size()),
                          task);
        }
      }
    });
  }

  void for_each_run_of(Range tiles, Images<T> image, Index channel, Tiles<T> points,
                       RunTask task) const {
    const Index across = tiling_.tiles.width;
    const Index side = tiling_.outputs;
    Index y = tiles.begin / across;
    Index x = tiles.begin % across;
    for (Index left = tiles.size(); left > 0; ++y, x = 0) {
      const Index count = std::min(across - x, left);
      task({image.at(y * side, x * side, channel), image.row_stride, image.pixel_stride,
            side * image.pixel_stride},
           points, count, channel);
      points.data += count * points.step;
      left -= count;
    }
  }

  void spread(Kernel<TileRun<T>> kernel, const Chunk& chunk, Images<T> from,
              const PointMatrices<T>& to, Index channels) const {
    for_each_run(chunk, from, to, channels,
                 [&](Tiles<T> pixels, Tiles<T> points, Index count, Index) {
                   kernel({pixels, points, count});
                 });
  }

  void gather(Kernel<TileRun<T>> kernel, const Chunk& chunk, const PointMatrices<T>& from,
              Images<T> to, Index channels, Activation<T> finish) const {
    for_each_run(chunk, to, from, channels,
                 [&](Tiles<T> pixels, Tiles<T> points, Index count, Index channel) {
                   kernel({points, pixels, count, finish.from(channel)});
                 });
  }

  Context<T>* context_;
  const WinogradKernels<T>* kernels_;
  ConvGroup group_;
  WinogradTiling tiling_;
  WinogradFilters<T> filters_;
  Index images_ = 1;
  Index tiles_of_image_ = 1;
  PointMatrices<T> inputs_;   // V, then dV
  PointMatrices<T> outputs_;  // M or dM
  GroupWeights<T> weights_;
};

}  // namespace dlpar::detail::cpu
