// A convolution's output before pooling, or its gradient. A few images of it exist at a time, so
// with fused pooling the largest activations of a network never reach memory.
#pragma once

#include <algorithm>
#include <optional>

#include <dlpar/backend/cpu/conv/algorithm.hpp>
#include <dlpar/backend/cpu/kernels/pooling.hpp>
#include <dlpar/backend/cpu/kernels/relayout.hpp>
#include <dlpar/backend/cpu/sums.hpp>
#include <dlpar/backend/operations.hpp>

namespace dlpar::detail::cpu {

template <class T>
class StagedOutput {
 public:
  [[gnu::noinline]] StagedOutput(Context<T>& context, const ConvGroup& group,
                                 const Staging& staging, const Epilogue& epilogue,
                                 Scratch<T>& scratch)
      : context_(context),
        size_(group.output),
        channels_(group.out_channels),
        relu_(epilogue.relu),
        images_(Images<T>::paneled(nullptr, staging.images, staging.output.height,
                                   staging.output.width)) {
    if (epilogue.max_pool) pool_ = {size_, epilogue.max_pool->output(size_), *epilogue.max_pool};
    images_.data = scratch.take(panels_in(channels_) * images_.panel_stride);
    image_sums_ = scratch.take(staging.images * whole_panels(channels_));
  }

  Images<T> images() const { return images_; }

  /// `winners` are laid out like `target`.
  void copy_out(Index count, Images<T> target, Winners<T> winners) const {
    context_.split_images(count, channels_, [&](Index image, Range channels) {
      if (pool_) {
        context_.kernels.max_pool({*pool_, channels, images_.from(image), target.from(image),
                                   winners.from(image * target.image_stride), relu_});
      } else {
        context_.kernels.relayout({size_, channels, images_.from(image), target.from(image)});
      }
    });
  }

  /// Needed once before `undo_epilogue`, which leaves the margin of the last tiles alone.
  void zero() const {
    context_.team.split(panels_in(channels_), [&](Range panels, int) {
      std::fill_n(images_.at(0, 0, panels.begin * panel_width),
                  panels.size() * images_.panel_stride, T{});
    });
  }

  /// Takes `gradient` back through the epilogue to `result`, which may be the same memory. Adds its
  /// sum to `bias_gradient` unless that is null. The forward pass has left the
  /// `winners` of pooling, or else for a ReLU its `output`.
  void undo_epilogue(Index count, Images<const T> gradient, Winners<T> winners, const T* output,
                     Images<T> result, Wide<T>* bias_gradient) const {
    const bool moves = pool_ || output != nullptr || result.data != gradient.data;
    if (!moves && bias_gradient == nullptr) return;
    context_.split_images(count, channels_, [&](Index image, Range channels) {
      if (pool_) {
        context_.kernels.max_unpool({*pool_, channels, gradient.from(image), result.from(image),
                                     winners.from(image * gradient.image_stride)});
      } else if (moves) {
        context_.kernels.relayout({size_, channels, gradient.from(image), result.from(image),
                                   gradient.on(output).from(image).data});
      }
      if (bias_gradient == nullptr) return;
      run_loop(context_.isa, channels, SumChannels<T>{size_, result.from(image), sums_of(image)});
    });
    for (Index image = 0; image < count && bias_gradient != nullptr; ++image) {
      for (Index c = 0; c < channels_; ++c) bias_gradient[c] += sums_of(image)[c];
    }
  }

 private:
  T* sums_of(Index image) const { return image_sums_ + image * whole_panels(channels_); }

  Context<T>& context_;
  Size2 size_;
  Index channels_;
  bool relu_;
  std::optional<PoolWindows> pool_;
  Images<T> images_;
  T* image_sums_ = nullptr;
};

}  // namespace dlpar::detail::cpu
