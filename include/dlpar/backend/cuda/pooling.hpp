#pragma once

#include <dlpar/backend/cuda/activation.hpp>
#include <dlpar/backend/cuda/context.hpp>
#include <dlpar/backend/cuda/sliding.hpp>
#include <dlpar/backend/operations.hpp>

namespace dlpar::detail::gpu {

/// The first of equal values wins, and NaN always does. An activation commutes with the maximum,
/// so it is applied to the winner alone.
template <class T>
struct MaxPool {
  Sliding sliding;
  DeviceSpan<const T> x;
  DeviceSpan<T> y;
  DeviceSpan<T> winners;  ///< The tap of each, or -1 if ReLU has cut it off. It may be empty.
  Activation<T> activation = {};

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    const Element out = sliding.element(i, sliding.output);
    Index winner = -1;
    T best = 0;
    sliding.for_each_input(out, [&](Index pixel, Index tap) {
      const T value = x[pixel * sliding.channels + out.channel];
      if (winner >= 0 && !(value > best) && value == value) return;
      best = value;
      winner = tap;
    });
    best = activation(best, out.channel);
    y[i] = best;
    if (!winners.empty()) winners[i] = static_cast<T>(activation.relu && best <= 0 ? -1 : winner);
  }
};

template <class T>
struct UndoMaxPool {
  Sliding sliding;
  DeviceSpan<const T> winners;
  DeviceSpan<const T> dy;
  DeviceSpan<T> dx;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    const Element in = sliding.element(i, sliding.input);
    T sum = 0;
    sliding.for_each_output(in, [&](Index pixel, Index tap) {
      const Index out = pixel * sliding.channels + in.channel;
      if (winners[out] == static_cast<T>(tap)) sum += dy[out];
    });
    dx[i] = sum;
  }
};

/// Backward it is the same mean, over the windows that hold an input.
template <class T, bool Backward>
struct AveragePool {
  Sliding sliding;
  DeviceSpan<const T> from;
  DeviceSpan<T> to;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    const Element own = sliding.element(i, Backward ? sliding.input : sliding.output);
    T sum = 0;
    const auto add = [&](Index pixel, Index /*tap*/) {
      sum += from[pixel * sliding.channels + own.channel];
    };
    Backward ? sliding.for_each_output(own, add) : sliding.for_each_input(own, add);
    to[i] = sum / static_cast<T>(sliding.window.kernel.area());
  }
};

template <class B>
class Pooling {
  using T = typename B::Scalar;

 public:
  Pooling(B& backend, const PoolProblem& problem)
      : stream_(backend.context().stream),
        sliding_(problem.window, problem.image, problem.channels),
        takes_max_(problem.kind == PoolProblem::Kind::max) {}

  Needs prepare(Index samples, Mode mode) {
    const bool keeps_winners = takes_max_ && mode == Mode::training;
    return {.saved = keeps_winners ? samples * sliding_.output.area() * sliding_.channels : 0,
            .reads_input = false,
            .reads_output = false};
  }

  void forward(const Buffers<B>& buffers) {
    const Index count = std::ssize(buffers.output);
    if (takes_max_)
      return stream_.for_each(count,
                              MaxPool<T>{sliding_, buffers.input, buffers.output, buffers.saved});
    stream_.for_each(count, AveragePool<T, false>{sliding_, buffers.input, buffers.output});
  }

  void backward(const Buffers<B>& buffers) {
    const DeviceSpan<T> dx = buffers.input_gradient;
    if (takes_max_)
      return stream_.for_each(std::ssize(dx),
                              UndoMaxPool<T>{sliding_, buffers.saved, buffers.output_gradient, dx});
    stream_.for_each(std::ssize(dx), AveragePool<T, true>{sliding_, buffers.output_gradient, dx});
  }

 private:
  Stream& stream_;
  Sliding sliding_;
  bool takes_max_;
};

}  // namespace dlpar::detail::gpu
