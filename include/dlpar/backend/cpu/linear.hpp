// y = x Wt + b, with the weights read once in each pass, in the order in which they lie.
//
// The backward pass is one sweep too. While a slab of weights is in cache it serves the input's
// gradient, gets its own gradient and, given a sink, is updated.
#pragma once

#include <algorithm>

#include <dlpar/backend/cpu/kernels/relayout.hpp>
#include <dlpar/backend/cpu/product.hpp>
#include <dlpar/backend/cpu/scratch.hpp>
#include <dlpar/backend/cpu/sums.hpp>
#include <dlpar/backend/cpu/transpose.hpp>
#include <dlpar/backend/cpu/weight_layout.hpp>

namespace dlpar::detail::cpu {

template <class B>
class Linear {
  using T = typename B::Scalar;

 public:
  Linear(B& backend, const LinearProblem& problem)
      : context_(backend.context()),
        inputs_(problem.inputs),
        outputs_(problem.outputs),
        relu_(problem.relu) {}

  Needs prepare(Index samples, Mode) {
    samples_ = samples;
    Scratch<T> backward;
    claim_gradients(backward);
    return {.forward_scratch = context_.team.size() * block_size(),
            .backward_scratch = backward.used() + context_.team.size() * workbench_size(),
            .reads_output = relu_};
  }

  void forward(const Buffers<B>& buffers, const Weights<B>& weights) {
    if (samples_ == 0) return;
    const T* const bias = weights.bias.empty() ? nullptr : weights.bias.data();
    const Index unit = context_.kernels.column_unit();
    context_.team.split(ceil_div(outputs_, unit), [&](Range units, int thread) {
      const Range outputs = piece(units.begin * unit, units.size() * unit, outputs_);
      const Images<T> packed = paneled(buffers.scratch.data() + thread * block_size());
      // Once even on a worker that has no inputs of a split layer, for the bias.
      for (Index first = 0; first == 0 || first < inputs_; first += block) {
        const Range inputs = piece(first, block, inputs_);
        pack(buffers.input.data(), inputs, packed);
        const Activation<T> activation{first == 0 ? bias : nullptr, relu_ && inputs.end == inputs_};
        multiply<T>(
            context_.kernels,
            {.rows = samples_,
             .columns = outputs.size(),
             .depth = inputs.size(),
             .left = {packed.data, Axis::strided(panel_width), Axis::paneled(packed.panel_stride)},
             .right = {weights.weight.data() + slab_offset(inputs, outputs),
                       inputs.size() * panel_width},
             .result = {buffers.output.data() + outputs.begin, Axis::strided(outputs_),
                        panel_width},
             .accumulate = first > 0,
             .activation = activation.from(outputs.begin)});
      }
    });
  }

  void backward(const Buffers<B>& buffers, const Weights<B>& weights) {
    if (outputs_ == 0) {
      return std::fill(buffers.input_gradient.begin(), buffers.input_gradient.end(), T{});
    }
    Scratch<T> scratch(buffers.scratch.data());
    claim_gradients(scratch);
    pack_gradient(buffers, weights);
    T* const workbenches = scratch.take(0);

    context_.team.split(ceil_div(inputs_, block), [&](Range blocks, int thread) {
      for (Index index = blocks.begin; index < blocks.end; ++index) {
        sweep_block(buffers, weights, piece(index * block, block, inputs_),
                    workbenches + thread * workbench_size());
      }
    });
  }

 private:
  static constexpr Index block = WeightLayout::linear_block;
  /// Outputs in a slab. Its weights, gradient and momentum, and the next slab, share L2.
  static constexpr Index slab = 64;

  /// [panel][sample][16]
  Images<T> paneled(T* data) const { return Images<T>::paneled(data, 1, 1, samples_); }
  Index block_size() const { return staggered(panels_in(block) * paneled(nullptr).panel_stride); }
  Index workbench_size() const {
    return block_size() + staggered(block * whole_panels(samples_)) + staggered(block * slab);
  }
  Index transposed_stride() const { return staggered(outputs_ * panel_width); }

  Index slab_offset(Range inputs, Range outputs) const {
    return inputs.begin * whole_panels(outputs_) + outputs.begin * inputs.size();
  }

  void claim_gradients(Scratch<T>& scratch) {
    gradient_ = paneled(scratch.take(panels_in(outputs_) * paneled(nullptr).panel_stride));
    transposed_gradient_ = scratch.take(panels_in(samples_) * transposed_stride());
  }

  /// Rows of a wide matrix often lie a power of two apart and would evict each other.
  void pack(const T* input, Range inputs, Images<T> packed) const {
    if (samples_ == 0 || inputs.empty()) return;
    context_.kernels.relayout({.size = {1, samples_},
                               .channels = {0, inputs.size()},
                               .from = {.data = input + inputs.begin, .pixel_stride = inputs_},
                               .to = packed});
  }

  /// Takes the output's gradient through ReLU, sums it for the bias, and lays it out twice:
  /// with vectors along outputs and with vectors along samples.
  void pack_gradient(const Buffers<B>& buffers, const Weights<B>& weights) {
    std::fill(weights.bias_gradient.begin(), weights.bias_gradient.end(), T{});
    if (samples_ == 0) return;
    if (outputs_ % panel_width != 0) {
      std::fill_n(gradient_.at(0, 0, outputs_ / panel_width * panel_width), samples_ * panel_width,
                  T{});
    }
    context_.split_images(1, outputs_, [&](Index, Range outputs) {
      context_.kernels.relayout(
          {.size = {1, samples_},
           .channels = outputs,
           .from = {.data = buffers.output_gradient.data(), .pixel_stride = outputs_},
           .to = gradient_,
           .relu_output = relu_ ? buffers.output.data() : nullptr});
      if (!weights.bias_gradient.empty()) {
        run_loop(context_.isa, outputs,
                 SumChannels<T>{{1, samples_}, gradient_, weights.bias_gradient.data()});
      }
      if (!buffers.input_gradient.empty()) transpose_gradient(outputs);
    });
  }

  void transpose_gradient(Range outputs) {
    for (Index sample = 0; sample < samples_; sample += panel_width) {
      const Index samples = std::min(panel_width, samples_ - sample);
      T* const panel = transposed_gradient_ + sample / panel_width * transposed_stride();
      if (samples < panel_width) {
        std::fill(panel + outputs.begin * panel_width, panel + outputs.end * panel_width, T{});
      }
      for (Index output = outputs.begin; output < outputs.end; output += panel_width) {
        transpose(samples, std::min(panel_width, outputs.end - output),
                  gradient_.at(0, sample, output), panel_width, panel + output * panel_width,
                  panel_width);
      }
    }
  }

  void sweep_block(const Buffers<B>& buffers, const Weights<B>& weights, Range inputs,
                   T* workbench) const {
    GradientSink<B>* const sink = weights.sink;
    const Images<T> packed = paneled(workbench);
    T* const input_gradient = workbench + block_size();  // [sample panel][input][16]
    T* const slab_gradient = input_gradient + staggered(block * whole_panels(samples_));
    const Index panel_size = inputs.size() * panel_width;
    const auto state = sink == nullptr ? ConstValues<B>{} : sink->worth_prefetching(0);
    pack(buffers.input.data(), inputs, packed);

    for (Index first = 0; first < outputs_; first += slab) {
      const Range outputs = piece(first, slab, outputs_);
      const Index offset = slab_offset(inputs, outputs);
      const Index size = whole_panels(outputs.size()) * inputs.size();
      // Transposed, so that vectors run along samples and the weights need no second layout.
      if (!buffers.input_gradient.empty()) {
        multiply<T>(context_.kernels,
                    {.rows = inputs.size(),
                     .columns = whole_panels(samples_),
                     .depth = outputs.size(),
                     .left = {weights.weight.data() + offset, Axis::strided(panel_width),
                              Axis::paneled(panel_size)},
                     .right = {transposed_gradient_ + first * panel_width, transposed_stride()},
                     .result = {input_gradient, Axis::strided(panel_width), panel_size},
                     .accumulate = first > 0,
                     .upcoming = {{{state.data(), offset, state.empty() ? 0 : size}}}});
      }
      if (sink == nullptr && weights.weight_gradient.empty()) continue;
      multiply<T>(
          context_.kernels,
          {.rows = inputs.size(),
           .columns = whole_panels(outputs.size()),
           .depth = samples_,
           .left = {packed.data, Axis::paneled(packed.panel_stride), Axis::strided(panel_width)},
           .right = {gradient_.at(0, 0, first), gradient_.panel_stride},
           .result = {sink == nullptr ? weights.weight_gradient.data() + offset : slab_gradient,
                      Axis::strided(panel_width), panel_size},
           .upcoming = {{{weights.weight.data(), offset + size, size}}}});
      if (sink != nullptr) sink->apply(offset, {slab_gradient, static_cast<std::size_t>(size)});
    }

    for (Index sample = 0; sample < samples_ && !buffers.input_gradient.empty();
         sample += panel_width) {
      transpose(inputs.size(), std::min(panel_width, samples_ - sample),
                input_gradient + sample * inputs.size(), panel_width,
                buffers.input_gradient.data() + sample * inputs_ + inputs.begin, inputs_);
    }
  }

  Context<T>& context_;
  Index inputs_;
  Index outputs_;
  bool relu_;
  Index samples_ = 0;
  Images<T> gradient_;
  T* transposed_gradient_ = nullptr;  // [sample panel][output][16]
};

}  // namespace dlpar::detail::cpu
