// Convolution with one filter for each channel. All channels form one group here, and the
// weights are [panel][tap][16].
#pragma once

#include <dlpar/backend/cpu/conv/algorithm.hpp>
#include <dlpar/backend/cpu/kernels/depthwise.hpp>

namespace dlpar::detail::cpu {

template <class T>
class DepthwiseConv final : public ConvAlgorithm<T> {
 public:
  DepthwiseConv(Context<T>& context, const ConvGroup& group, Index samples)
      : context_(&context),
        group_(group),
        samples_(samples),
        output_{group.output.height, round_up(group.output.width, depthwise_tile)} {}

  Staging staging() const override {
    Size2 input = group_.padded_image();
    input.width += (output_.width - group_.output.width) * group_.window.stride.width;
    const Index image_size = (input.area() + output_.area()) * whole_panels(group_.in_channels);
    return {.images = even_length(samples_, std::max<Index>(staging_budget / image_size, 1)),
            .layout = Staging::Input::paneled,
            .input = input,
            .output = output_};
  }

  void begin_forward(const T* weights) override { weights_ = {weights}; }

  void forward(const ForwardImages<T>& images) override {
    for_each_plane(images.count, [&](Index image, Index channel) {
      DepthwisePlane<T> arguments =
          plane(images.input.from(image), images.output.from(image), channel);
      arguments.activation = images.finish.from(channel);
      context_->kernels.depthwise_forward(arguments);
    });
  }

  void claim_backward(Scratch<T>& scratch) override { image_gradient_ = scratch.take(size()); }

  void begin_backward(const GroupWeights<T>& weights) override {
    weights_ = weights;
    if (weights.gradient != nullptr) std::fill_n(weights.gradient, size(), T{});
  }

  void backward(const BackwardImages<T>& images) override {
    for_each_plane(images.count, [&](Index image, Index channel) {
      const Images<T> gradient = images.output_gradient.from(image);
      if (weights_.passes_gradient) {
        context_->kernels.depthwise_input_gradient(
            plane(images.input_gradient.from(image), gradient, channel));
      }
      if (weights_.gradient == nullptr) return;
      // Summing each image apart keeps the rounding error of a large batch small.
      const Range weights = piece(channel * taps(), panel_width * taps(), size());
      DepthwisePlane<T> arguments = plane(images.input.from(image), gradient, channel);
      arguments.weight_gradient = image_gradient_ + weights.begin;
      std::fill_n(arguments.weight_gradient, weights.size(), T{});
      context_->kernels.depthwise_weight_gradient(arguments);
      for (Index i = weights.begin; i < weights.end; ++i) {
        weights_.gradient[i] += image_gradient_[i];
      }
    });
  }

 private:
  Index taps() const { return group_.window.kernel.area(); }
  Index size() const { return taps() * whole_panels(group_.in_channels); }

  DepthwisePlane<T> plane(Images<T> input, Images<T> output, Index channel) const {
    return {group_.window, output_, input.on(input.at(0, 0, channel)),
            output.on(output.at(0, 0, channel)),
            weights_.values == nullptr ? nullptr : weights_.values + channel * taps()};
  }

  /// Threads take whole panels, so that each owns its part of the weights' gradient.
  void for_each_plane(Index count, FunctionRef<void(Index image, Index channel)> task) const {
    context_->team.split(panels_in(group_.in_channels), [&](Range panels, int) {
      for (Index panel = panels.begin; panel < panels.end; ++panel) {
        for (Index image = 0; image < count; ++image) task(image, panel * panel_width);
      }
    });
  }

  Context<T>* context_;
  ConvGroup group_;
  Index samples_;
  Size2 output_;
  GroupWeights<T> weights_;
  T* image_gradient_ = nullptr;
};

}  // namespace dlpar::detail::cpu
