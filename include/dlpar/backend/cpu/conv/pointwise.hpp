// A 1 x 1 convolution at stride 1 is a plain product with a row for each pixel. It does little
// arithmetic for each byte, so it writes straight to the caller's buffers, and its time is
// decided by how well it fetches the next pixels meanwhile.
#pragma once

#include <dlpar/backend/cpu/conv/algorithm.hpp>
#include <dlpar/backend/cpu/product.hpp>

namespace dlpar::detail::cpu {

template <class T>
class PointwiseConv final : public ConvAlgorithm<T> {
 public:
  PointwiseConv(Context<T>& context, const ConvGroup& group, Index samples)
      : context_(&context), group_(group), samples_(samples) {}

  Staging staging() const override {
    // Pixels this far apart fall into few sets of a cache, and are worth a copy.
    constexpr Index wide = 256;
    const Index images = std::max<Index>(Multiplication<T>::max_rows / group_.image.area(), 1);
    return {
        .images = even_length(samples_, images),
        .layout = group_.in_channels < wide ? Staging::Input::borrowed : Staging::Input::paneled,
        .input = group_.image,
        .output = group_.output,
        .writes_any_output = true,
        .writes_any_input_gradient = true};
  }

  void begin_forward(const T* weights) override { weights_ = {weights}; }

  void forward(const ForwardImages<T>& images) override {
    multiply<T>(*context_,
                {.rows = images.count * group_.image.area(),
                 .columns = group_.columns_of(images.output),
                 .depth = group_.in_channels,
                 .left = {images.input.data, pixels(images.input), channels(images.input)},
                 .right = {weights_.values, group_.in_channels * panel_width},
                 .result = {images.output.data, pixels(images.output), images.output.panel_stride},
                 .activation = images.finish,
                 .upcoming = images.next});
  }

  void claim_backward(Scratch<T>& scratch) override {
    transposed_ = scratch.take(transposed_size(group_.out_channels, 1, group_.in_channels));
  }

  void begin_backward(const GroupWeights<T>& weights) override {
    weights_ = weights;
    has_gradient_ = false;
    if (!weights.passes_gradient) return;
    transpose_weights(context_->team, weights.values, group_.out_channels, 1, group_.in_channels,
                      transposed_);
  }

  void backward(const BackwardImages<T>& images) override {
    const Index count = images.count * group_.image.area();
    const Images<T>& gradient = images.output_gradient;
    if (weights_.gradient != nullptr) {
      multiply<T>(*context_,
                  {.rows = group_.in_channels,
                   .columns = whole_panels(group_.out_channels),
                   .depth = count,
                   .left = {images.input.data, channels(images.input), pixels(images.input)},
                   .right = {gradient.data, gradient.panel_stride},
                   .result = {weights_.gradient, Axis::strided(panel_width),
                              group_.in_channels * panel_width},
                   .accumulate = std::exchange(has_gradient_, true),
                   .upcoming = images.next_inputs});
    }
    if (weights_.passes_gradient) {
      multiply<T>(*context_, {.rows = count,
                              .columns = group_.in_channels,
                              .depth = group_.out_channels,
                              .left = {gradient.data, pixels(gradient), channels(gradient)},
                              .right = {transposed_, group_.out_channels * panel_width},
                              .result = {images.input_gradient.data, pixels(images.input_gradient),
                                         panel_width},
                              .upcoming = images.next_outputs});
    }
  }

 private:
  static Axis pixels(const Images<T>& images) { return Axis::strided(images.pixel_stride); }
  static Axis channels(const Images<T>& images) { return Axis::paneled(images.panel_stride); }

  Context<T>* context_;
  ConvGroup group_;
  Index samples_;
  GroupWeights<T> weights_;
  T* transposed_ = nullptr;
  bool has_gradient_ = false;
};

}  // namespace dlpar::detail::cpu
