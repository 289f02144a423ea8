// Convolution as an implicit matrix product. With X the matrix of patches, which exists only as
// offsets into the image (pixel + tap),
//
//   Y = X W        dW = Xt dY        dX += dY Wt, scattered through the same offsets.
//
// Adjacent taps are one run of memory, so images of few channels cost nothing extra. Without
// padding, the input is not even copied.
#pragma once

#include <dlpar/backend/cpu/conv/algorithm.hpp>
#include <dlpar/backend/cpu/product.hpp>

namespace dlpar::detail::cpu {

template <class T>
class DirectConv final : public ConvAlgorithm<T> {
 public:
  DirectConv(Context<T>& context, const ConvGroup& group, Index samples, bool only_group)
      : context_(&context),
        group_(group),
        samples_(samples),
        // Between the pixels of a borrowed image lie the channels of the other groups.
        borrows_(group.window.padding == 0 && only_group) {}

  Staging staging() const override {
    const Index image_size = group_.padded_image().area() * group_.in_channels +
                             group_.output.area() * whole_panels(group_.out_channels);
    // Small images go in numbers, or the weights would be read again for just a few pixels.
    const Index images = std::max(staging_budget / image_size,
                                  ceil_div(Multiplication<T>::max_rows, group_.output.area()));
    return {.images = even_length(samples_, images),
            .layout = borrows_ ? Staging::Input::borrowed : Staging::Input::dense,
            .input = group_.padded_image(),
            .output = group_.output,
            .writes_any_output = true};
  }

  void begin_forward(const T* weights) override { weights_ = {weights}; }

  void forward(const ForwardImages<T>& images) override {
    multiply<T>(*context_,
                {.rows = images.count * group_.output.area(),
                 .columns = group_.columns_of(images.output),
                 .depth = group_.depth(),
                 .left = {images.input.data, patches(images.input), taps(images.input)},
                 .right = {weights_.values, group_.depth() * panel_width},
                 .result = {images.output.data, Axis::strided(images.output.pixel_stride),
                            images.output.panel_stride},
                 .activation = images.finish,
                 .upcoming = images.next});
  }

  void claim_backward(Scratch<T>& scratch) override {
    transposed_ = scratch.take(transposed_size(group_.out_channels, runs(), run_length()));
  }

  void begin_backward(const GroupWeights<T>& weights) override {
    weights_ = weights;
    if (weights.gradient != nullptr) {
      std::fill_n(weights.gradient, group_.depth() * whole_panels(group_.out_channels), T{});
    }
    if (weights.passes_gradient) {
      transpose_weights(context_->team, weights.values, group_.out_channels, runs(), run_length(),
                        transposed_);
    }
  }

  void backward(const BackwardImages<T>& images) override {
    if (weights_.gradient != nullptr) add_weight_gradient(images);
    if (!weights_.passes_gradient) return;
    // Patches overlap, so threads take whole images, in lots that fix the order of each sum.
    const Index lot = ceil_div(Multiplication<T>::max_rows / 2, group_.output.area());
    context_->team.split(ceil_div(images.count, lot), [&](Range lots, int) {
      for (Index first = lots.begin * lot; first < lots.end * lot; first += lot) {
        add_input_gradient(std::min(lot, images.count - first), images.output_gradient.from(first),
                           images.input_gradient.from(first));
      }
    });
  }

 private:
  Axis patches(const Images<T>& input) const {
    const Size2 stride = group_.window.stride;
    return {{group_.output.width, stride.width * input.pixel_stride},
            {group_.output.height, stride.height * input.row_stride},
            input.image_stride};
  }

  Axis taps(const Images<T>& input) const {
    const Size2 dilation = group_.window.dilation;
    return {{run_length(), 1},
            {runs() / group_.window.kernel.height, dilation.width * input.pixel_stride},
            dilation.height * input.row_stride};
  }

  /// A run is a row of the kernel or, under dilation, one tap.
  Index run_length() const {
    const bool adjacent = group_.window.dilation.width == 1;
    return group_.in_channels * (adjacent ? group_.window.kernel.width : 1);
  }
  Index runs() const { return group_.depth() / run_length(); }

  void add_weight_gradient(const BackwardImages<T>& images) const {
    multiply<T>(
        *context_,
        {.rows = group_.depth(),
         .columns = whole_panels(group_.out_channels),
         .depth = images.count * group_.output.area(),
         .left = {images.input.data, taps(images.input), patches(images.input)},
         .right = {images.output_gradient.data, images.output_gradient.panel_stride},
         .result = {weights_.gradient, Axis::strided(panel_width), group_.depth() * panel_width},
         .accumulate = true,
         .upcoming = images.next_outputs});
  }

  void add_input_gradient(Index count, Images<T> gradient, Images<T> result) const {
    const Index run_size = transposed_size(group_.out_channels, 1, run_length());
    for (Index run = 0; run < runs(); ++run) {
      Index offset = 0;
      taps(result).list({run * run_length(), run * run_length() + 1}, &offset);
      multiply<T>(context_->kernels,
                  {.rows = count * group_.output.area(),
                   .columns = run_length(),
                   .depth = group_.out_channels,
                   .left = {gradient.data, Axis::strided(panel_width),
                            Axis::paneled(gradient.panel_stride)},
                   .right = {transposed_ + run * run_size, group_.out_channels * panel_width},
                   .result = {result.data + offset, patches(result), panel_width},
                   .accumulate = true});
    }
  }

  Context<T>* context_;
  ConvGroup group_;
  Index samples_;
  bool borrows_;
  GroupWeights<T> weights_;
  T* transposed_ = nullptr;
};

}  // namespace dlpar::detail::cpu
