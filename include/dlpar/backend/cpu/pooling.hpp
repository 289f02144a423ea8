// Pooling that is not fused with a convolution.
#pragma once

#include <dlpar/backend/cpu/context.hpp>
#include <dlpar/backend/cpu/kernels/pooling.hpp>
#include <dlpar/backend/operations.hpp>

namespace dlpar::detail::cpu {

template <class B>
class Pooling {
  using T = typename B::Scalar;

 public:
  Pooling(B& backend, const PoolProblem& problem)
      : context_(backend.context().with_all_kernels()),
        windows_{problem.image, problem.window.output(problem.image), problem.window},
        channels_(problem.channels),
        max_(problem.kind == PoolProblem::Kind::max) {}

  Needs prepare(Index samples, Mode mode) const {
    const bool keeps_winners = max_ && mode == Mode::training;
    return {.saved = keeps_winners
                         ? Winners<T>::room_for(samples * windows_.pooled.area() * channels_,
                                                windows_.window)
                         : 0,
            .reads_input = false,
            .reads_output = false};
  }

  void forward(const Buffers<B>& buffers) const {
    context_.split_images(buffers.samples, channels_, [&](Index image, Range channels) {
      const auto from = images(buffers.input, windows_.image).from(image);
      const auto to = images(buffers.output, windows_.pooled).from(image);
      if (max_) {
        context_.kernels.max_pool({windows_, channels, from, to, winners(buffers, image)});
      } else {
        context_.kernels.average_pool({windows_, channels, from, to});
      }
    });
  }

  void backward(const Buffers<B>& buffers) const {
    context_.split_images(buffers.samples, channels_, [&](Index image, Range channels) {
      const auto from = images(buffers.output_gradient, windows_.pooled).from(image);
      const auto to = images(buffers.input_gradient, windows_.image).from(image);
      if (max_) {
        context_.kernels.max_unpool({windows_, channels, from, to, winners(buffers, image)});
      } else {
        context_.kernels.average_unpool({windows_, channels, from, to});
      }
    });
  }

 private:
  template <class U>
  Images<U> images(std::span<U> values, Size2 size) const {
    return Images<U>::dense(values.data(), size.height, size.width, channels_);
  }

  Winners<T> winners(const Buffers<B>& buffers, Index image) const {
    return Winners<T>::in(buffers.saved, windows_.window)
        .from(image * windows_.pooled.area() * channels_);
  }

  Context<T>& context_;
  PoolWindows windows_;
  Index channels_;
  bool max_;
};

}  // namespace dlpar::detail::cpu
