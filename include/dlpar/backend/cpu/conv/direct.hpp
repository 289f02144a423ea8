// Convolution as an implicit matrix product. With X the matrix of patches, which exists only as
// offsets into the image (pixel + tap),
//
//   Y = X W        dW = Xt dY        dX += dY Wt, scattered through the same offsets.
//
// Adjacent taps are one run of memory, so images of few channels cost nothing extra. Without
// padding, the input is not even copied.
//
// A pointwise convolution (1 x 1 at stride 1) does little arithmetic for each byte. Its patches do
// not overlap, so it writes both results straight to the caller's buffers, and its time is decided
// by how well it fetches the next pixels meanwhile.
#pragma once

#include <algorithm>
#include <utility>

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
        run_length_(group.in_channels *
                    (group.window.dilation.width == 1 ? group.window.kernel.width : 1)),
        runs_(group.depth() / run_length_),
        pointwise_(is_pointwise(group.window)),
        layout_(input_layout(group, only_group)) {}

  Staging staging() const override {
    return {.images = even_length(samples_, images_at_once()),
            .layout = layout_,
            .input = group_.padded_image(),
            .output = group_.output,
            .writes_any_output = true,
            .reads_any_output_gradient = group_.out_channels % wide != 0,
            .writes_any_input_gradient = pointwise_};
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
                 .upcoming = {images.next[0], images.next[1]}});
  }

  void claim_backward(Scratch<T>& scratch) override {
    transposed_ = scratch.take(transposed_size(group_.out_channels, runs_, run_length_));
  }

  void begin_backward(const GroupWeights<T>& weights) override {
    weights_ = weights;
    // A product may leave out the padding of the last panel.
    const Index padded = group_.out_channels / panel_width * panel_width;
    if (weights.gradient != nullptr && padded < group_.out_channels)
      std::fill_n(weights.gradient + padded * group_.depth(), panel_width * group_.depth(), T{});
    has_gradient_ = false;
    if (weights.passes_gradient) {
      transpose_weights(context_->team, weights.values, group_.out_channels, runs_, run_length_,
                        transposed_);
    }
  }

  void backward(const BackwardImages<T>& images) override {
    if (weights_.gradient != nullptr) add_weight_gradient(images);
    if (!weights_.passes_gradient) return;
    if (pointwise_) {
      Product<T> product =
          input_gradient(images.count, images.output_gradient, images.input_gradient, 0);
      product.accumulate = images.accumulates;
      product.upcoming = {images.next_outputs[0], images.next_outputs[1]};
      return multiply(*context_, product);
    }
    // Patches overlap, so threads take whole images, in lots that fix the order of each sum.
    const Index lot = ceil_div(Multiplication<T>::max_rows / 2, group_.output.area());
    context_->team.split(ceil_div(images.count, lot), [&](Range lots, int) {
      for (Index first = lots.begin * lot; first < lots.end * lot; first += lot) {
        for (Index run = 0; run < runs_; ++run) {
          multiply(context_->kernels, input_gradient(std::min(lot, images.count - first),
                                                     images.output_gradient.from(first),
                                                     images.input_gradient.from(first), run));
        }
      }
    });
  }

 private:
  /// Pixels this far apart fall into few sets of a cache, and are worth a copy.
  static constexpr Index wide = 256;

  static Staging::Input input_layout(const ConvGroup& group, bool only_group) {
    using enum Staging::Input;
    if (is_pointwise(group.window)) return group.in_channels < wide ? borrowed : paneled;
    // Between the pixels of a borrowed image lie the channels of the other groups.
    return group.window.padding == 0 && only_group ? borrowed : dense;
  }

  Index images_at_once() const {
    const Index pixels = group_.output.area();
    if (pointwise_) return std::max<Index>(Multiplication<T>::max_rows / pixels, 1);
    const Index image_size = group_.padded_image().area() * group_.in_channels +
                             pixels * whole_panels(group_.out_channels);
    // Small images go in numbers, or the weights would be read again for just a few pixels.
    return std::max(staging_budget / image_size, ceil_div(Multiplication<T>::max_rows, pixels));
  }

  Axis patches(const Images<T>& input) const {
    if (pointwise_) return Axis::strided(input.pixel_stride);
    const Size2 stride = group_.window.stride;
    return {{group_.output.width, stride.width * input.pixel_stride},
            {group_.output.height, stride.height * input.row_stride},
            input.image_stride};
  }

  Axis taps(const Images<T>& input) const {
    if (pointwise_) return Axis::paneled(input.panel_stride);
    const Size2 dilation = group_.window.dilation;
    return {{run_length_, 1},
            {runs_ / group_.window.kernel.height, dilation.width * input.pixel_stride},
            dilation.height * input.row_stride};
  }

  void add_weight_gradient(const BackwardImages<T>& images) {
    multiply<T>(
        *context_,
        {.rows = group_.depth(),
         .columns = group_.columns_of(images.output_gradient),
         .depth = images.count * group_.output.area(),
         .left = {images.input.data, taps(images.input), patches(images.input)},
         .right = {images.output_gradient.data, images.output_gradient.panel_stride, 0,
                   images.output_gradient.pixel_stride},
         .result = {weights_.gradient, Axis::strided(panel_width), group_.depth() * panel_width},
         .accumulate = std::exchange(has_gradient_, true),
         .upcoming = {images.next_inputs[0],
                      pointwise_ ? images.next_inputs[1] : images.next_outputs[0],
                      pointwise_ ? Upcoming<T>{} : images.next_outputs[1]}});
  }

  /// The part that passes through one run.
  Product<T> input_gradient(Index count, const Images<T>& gradient, const Images<T>& result,
                            Index run) const {
    Index offset = 0;
    taps(result).list({run * run_length_, run * run_length_ + 1}, &offset);
    return {.rows = count * group_.output.area(),
            .columns = run_length_,
            .depth = group_.out_channels,
            .left = {gradient.data, Axis::strided(gradient.pixel_stride),
                     Axis::paneled(gradient.panel_stride)},
            .right = {transposed_ + transposed_size(group_.out_channels, run, run_length_),
                      group_.out_channels * panel_width},
            .result = {result.data + offset, patches(result), panel_width},
            .accumulate = !pointwise_,
            .rows_overlap = !pointwise_};
  }

  Context<T>* context_;
  ConvGroup group_;
  Index samples_;
  /// A run is a row of the kernel or, under dilation, one tap.
  Index run_length_;
  Index runs_;
  bool pointwise_;
  Staging::Input layout_;
  GroupWeights<T> weights_;
  T* transposed_ = nullptr;
  bool has_gradient_ = false;
};

}  // namespace dlpar::detail::cpu
