#pragma once

#include <dlpar/backend/cuda/activation.hpp>
#include <dlpar/backend/cuda/context.hpp>
#include <dlpar/backend/cuda/sliding.hpp>
#include <dlpar/backend/long_sum.hpp>
#include <dlpar/backend/operations.hpp>
#include <dlpar/backend/winners.hpp>

namespace dlpar::detail::gpu {

/// The first of equal values wins, and NaN always does. An activation commutes with the maximum,
/// so it is applied to the winner alone.
template <class T, class Stored>
struct MaxPool {
  Sliding sliding;
  DeviceSpan<const Stored> x;
  DeviceSpan<Stored> y;
  Winners<T> winners;
  Activation<T> activation = {};

  DLPAR_HOST_DEVICE void operator()(Cell out) const {
    int winner = -1;
    T best = 0;
    sliding.for_each_input(out, [&](Index pixel, int tap) {
      const T value = x[pixel * sliding.channels + out.column];
      if (winner >= 0 && !(value > best) && value == value) return;
      best = value;
      winner = tap;
    });
    best = activation(best, out.column);
    y[out.index] = best;
    if (winners.exist()) winners.set(out.index, activation.relu && best <= 0 ? -1 : winner);
  }
};

template <class T, class Stored>
struct UndoMaxPool {
  Sliding sliding;
  Winners<T> winners;
  DeviceSpan<const Stored> dy;
  DeviceSpan<Stored> dx;

  DLPAR_HOST_DEVICE void operator()(Cell in) const {
    T sum = 0;
    sliding.for_each_output(in, [&](Index pixel, int tap) {
      const Index out = pixel * sliding.channels + in.column;
      const T gradient = dy[out];  // Read either way, so that it need not wait for the winner.
      sum += winners.get(out) == tap ? gradient : T{};
    });
    dx[in.index] = sum;
  }
};

/// A term of the gradient of the bias before pooling.
template <class T, class Stored>
struct IfNotCutOff {
  Winners<T> winners;
  DeviceSpan<const Stored> dy;

  DLPAR_HOST_DEVICE std::array<T, 1> operator()(Cell cell) const {
    const T gradient = dy[cell.index];
    return {winners.get(cell.index) < 0 ? T{} : gradient};
  }
};

/// Backward it is the same mean, over the windows that hold an input.
template <class T, class Stored, bool Backward>
struct AveragePool {
  Sliding sliding;
  DeviceSpan<const Stored> from;
  DeviceSpan<Stored> to;

  DLPAR_HOST_DEVICE void operator()(Cell own) const {
    LongSum<T> sum;
    const auto add = [&](Index pixel, int /*tap*/) {
      sum.add(from[pixel * sliding.channels + own.column]);
    };
    Backward ? sliding.for_each_output(own, add) : sliding.for_each_input(own, add);
    to[own.index] = sum.total() / static_cast<T>(sliding.taps());
  }
};

template <class B, class Stored = typename B::Scalar>
class Pooling {
  using T = typename B::Scalar;

 public:
  using Narrow = Pooling<B, NarrowOf<T>>;

  Pooling(B& backend, const PoolProblem& problem)
      : stream_(backend.context().stream),
        window_(problem.window),
        sliding_(problem.window, problem.image, problem.channels),
        takes_max_(problem.kind == PoolProblem::Kind::max) {}

  Needs prepare(Index samples, Mode mode) {
    const bool keeps_winners = takes_max_ && mode == Mode::training;
    return {.saved =
                keeps_winners ? Winners<T>::room_for(sliding_.outputs(samples).size(), window_) : 0,
            .reads_input = false,
            .reads_output = false};
  }

  void forward(const Buffers<B>& buffers) {
    const Stack cells = sliding_.outputs(buffers.samples);
    if (takes_max_)
      return stream_.for_each_cell(cells,
                                   MaxPool<T, Stored>{sliding_, stored_as<Stored>(buffers.input),
                                                      stored_as<Stored>(buffers.output),
                                                      Winners<T>::in(buffers.saved, window_)});
    stream_.for_each_cell(cells,
                          AveragePool<T, Stored, false>{sliding_, stored_as<Stored>(buffers.input),
                                                        stored_as<Stored>(buffers.output)});
  }

  void backward(const Buffers<B>& buffers) {
    const DeviceSpan<Stored> dx = stored_as<Stored>(buffers.input_gradient);
    const Stack cells = sliding_.inputs(dx.empty() ? 0 : buffers.samples);
    if (takes_max_)
      return stream_.for_each_cell(
          cells, UndoMaxPool<T, Stored>{sliding_, Winners<T>::in(buffers.saved, window_),
                                        stored_as<Stored>(buffers.output_gradient), dx});
    stream_.for_each_cell(cells, AveragePool<T, Stored, true>{
                                     sliding_, stored_as<Stored>(buffers.output_gradient), dx});
  }

 private:
  Stream& stream_;
  Window window_;
  Sliding sliding_;
  bool takes_max_;
};

}  // namespace dlpar::detail::gpu
