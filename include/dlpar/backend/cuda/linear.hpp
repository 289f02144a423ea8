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
    narrows_ = context_.options.bfloat16 && samples >= fewest_narrow_rows;
    Carver<T> carver;
    carve_forward(carver);
    const Index forward = carver.used();
    carve_backward(carver);
    return {.forward_scratch = forward,
            .backward_scratch = carver.used(),
            .reads_output = relu_,
            .can_accumulate = true};
  }

  void forward(const Buffers<B>& buffers, const Weights<B>& weights) {
    Carver<T> carver(buffers.scratch);
    const auto [x, w] = carve_forward(carver);
    if (narrows_) {
      outputs_from(narrowed(buffers.input, x), narrowed(weights.weight, w), buffers.output);
    } else {
      outputs_from(buffers.input.data(), weights.weight.data(), buffers.output);
    }
    const Activation<T> activation{weights.bias, relu_};
    if (activation.does_anything())
      context_.stream.for_each_cell({1, samples_, outputs_},
                                    Activate<T>{buffers.output, activation});
  }

  void backward(const Buffers<B>& buffers, const Weights<B>& weights) {
    const DeviceSpan<T> given = buffers.output_gradient;
    undo_activation<T, T>(context_, {1, samples_, outputs_},
                          relu_ ? buffers.output : DeviceSpan<T>(), given, weights.bias_gradient);
    Carver<T> carver(buffers.scratch);
    const auto [x, w] = carve_forward(carver);
    const auto [dy, slab] = carve_backward(carver);
    if (!narrows_)
      return gradients_from<T>(buffers.input.data(), weights.weight.data(), given.data(), slab,
                               buffers, weights);
    const bool learns = !weights.weight_gradient.empty() || weights.sink != nullptr;
    const Half* const half_x = learns ? narrowed(buffers.input, x) : nullptr;
    const Half* const half_w =
        buffers.input_gradient.empty() ? nullptr : narrowed(weights.weight, w);
    gradients_from(half_x, half_w, narrowed(given, dy), slab, buffers, weights);
  }

 private:
  using Half = NarrowOf<T>;

  /// Of a gradient that is applied in pieces: 16 MB of floats, to stay in a large card's L2 cache.
  static constexpr Index slab_size = Index{4} << 20;
  /// With fewer, a product takes less time than to narrow its weights.
  static constexpr Index fewest_narrow_rows = 256;

  /// For narrow copies of the input and the weight.
  std::pair<DeviceSpan<Half>, DeviceSpan<Half>> carve_forward(Carver<T>& carver) const {
    return {room_for_copy(carver, samples_ * inputs_), room_for_copy(carver, outputs_ * inputs_)};
  }
  /// For that of the output's gradient, and for a slab.
  std::pair<DeviceSpan<Half>, DeviceSpan<T>> carve_backward(Carver<T>& carver) const {
    return {room_for_copy(carver, samples_ * outputs_), carver.take(slab_rows_ * inputs_)};
  }
  DeviceSpan<Half> room_for_copy(Carver<T>& carver, Index size) const {
    return carver.template take<Half>(narrows_ ? size : 0);
  }
  const Half* narrowed(DeviceSpan<const T> values, DeviceSpan<Half> copy) const {
    return context_.stream.convert(values.data(), copy).data();
  }

  template <class U>
  void outputs_from(const U* x, const U* w, DeviceSpan<T> y) {
    multiply<U>(
        {samples_, outputs_, inputs_, {x, inputs_}, {w, inputs_, true}, {y.data(), outputs_}});
  }

  template <class U>
  void gradients_from(const U* x, const U* w, const U* dy, DeviceSpan<T> slab,
                      const Buffers<B>& buffers, const Weights<B>& weights) {
    if (!buffers.input_gradient.empty())
      multiply<U>({samples_,
                   inputs_,
                   outputs_,
                   {dy, outputs_},
                   {w, inputs_},
                   {buffers.input_gradient.data(), inputs_},
                   buffers.accumulates});
    const auto weight_gradient = [&](Range rows, DeviceSpan<T> result) {
      const U* const own = dy + (samples_ > 0 ? rows.begin : 0);
      multiply<U>({rows.size(),
                   inputs_,
                   samples_,
                   {own, outputs_, true},
                   {x, inputs_},
                   {result.data(), inputs_}});
    };
    if (!weights.weight_gradient.empty()) weight_gradient({0, outputs_}, weights.weight_gradient);
    for (Index first = 0; first < outputs_ && weights.sink != nullptr; first += slab_rows_) {
      const Range rows = piece(first, slab_rows_, outputs_);
      weight_gradient(rows, slab.first(rows.size() * inputs_));
      weights.sink->apply(first * inputs_, slab.first(rows.size() * inputs_));
    }
  }

  /// Into a dense result. A worker may have no samples, inputs or outputs.
  template <class U>
  void multiply(const Product<U, T>& product) {
    const Index size = product.rows * product.columns;
    if (size > 0 && product.depth > 0) return blas_.multiply(product);
    if (!product.accumulate) context_.stream.zero(product.result.data, size * sizeof(T));
  }

  Context<T>& context_;
  Blas& blas_;
  Index inputs_;
  Index outputs_;
  bool relu_;
  Index slab_rows_;
  Index samples_ = 0;
  bool narrows_ = false;
};

}  // namespace dlpar::detail::gpu
