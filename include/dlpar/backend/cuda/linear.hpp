// y = x Wt + b, with W as PyTorch has it.
#pragma once

#include <algorithm>

#include <dlpar/backend/cuda/activation.hpp>
#include <dlpar/backend/cuda/context.hpp>
#include <dlpar/backend/operations.hpp>

namespace dlpar::detail::gpu {

template <class B>
class Linear {
  using T = typename B::Scalar;

 public:
  Linear(B& backend, const LinearProblem& problem)
      : context_(backend.context()),
        blas_(context_.blas()),
        inputs_(problem.inputs),
        outputs_(problem.outputs),
        relu_(problem.relu),
        slab_rows_(
            even_length(outputs_, std::max<Index>(slab_size / std::max<Index>(inputs_, 1), 1))) {}

  Needs prepare(Index samples, Mode /*mode*/) {
    samples_ = samples;
    return {.backward_scratch = slab_rows_ * inputs_, .reads_output = relu_};
  }

  void forward(const Buffers<B>& buffers, const Weights<B>& weights) {
    multiply({samples_,
              outputs_,
              inputs_,
              {buffers.input.data(), inputs_},
              {weights.weight.data(), inputs_, true},
              {buffers.output.data(), outputs_}});
    const Activation<T> activation{weights.bias, relu_};
    if (activation.does_anything())
      context_.stream.for_each_cell({1, samples_, outputs_},
                                    Activate<T>{buffers.output, activation});
  }

  void backward(const Buffers<B>& buffers, const Weights<B>& weights) {
    const DeviceSpan<T> dy = buffers.output_gradient;
    undo_activation<T>(context_, {1, samples_, outputs_}, relu_ ? buffers.output : DeviceSpan<T>(),
                       dy, weights.bias_gradient);
    if (!buffers.input_gradient.empty()) {
      multiply({samples_,
                inputs_,
                outputs_,
                {dy.data(), outputs_},
                {weights.weight.data(), inputs_},
                {buffers.input_gradient.data(), inputs_}});
    }

    const auto weight_gradient = [&](Range rows, DeviceSpan<T> result) {
      multiply({rows.size(),
                inputs_,
                samples_,
                {dy.data() + (samples_ > 0 ? rows.begin : 0), outputs_, true},
                {buffers.input.data(), inputs_},
                {result.data(), inputs_}});
    };
    if (!weights.weight_gradient.empty()) weight_gradient({0, outputs_}, weights.weight_gradient);
    for (Index first = 0; first < outputs_ && weights.sink != nullptr; first += slab_rows_) {
      const Range rows = piece(first, slab_rows_, outputs_);
      const DeviceSpan<T> slab = buffers.scratch.first(rows.size() * inputs_);
      weight_gradient(rows, slab);
      weights.sink->apply(first * inputs_, slab);
    }
  }

 private:
  /// Of a gradient that is applied in pieces: 16 MB of floats, to stay in a large card's L2 cache.
  static constexpr Index slab_size = Index{4} << 20;

  /// Into a dense result. A worker may have no samples, inputs or outputs.
  void multiply(const Product<T>& product) {
    const Index size = product.rows * product.columns;
    if (size == 0 || product.depth == 0)
      return context_.stream.zero(product.result.data, size * sizeof(T));
    blas_.multiply(product);
  }

  Context<T>& context_;
  Blas& blas_;
  Index inputs_;
  Index outputs_;
  bool relu_;
  Index slab_rows_;
  Index samples_ = 0;
};

}  // namespace dlpar::detail::gpu
