// y = x Wt + b for the many rows of sequences. With hundreds of rows, transposing a slab of weights
// costs less than transposing the gradients, which is what `Linear` does for its few.
//
// The backward pass takes a slab of weights at a time. While that is in cache it serves the input's
// gradient, gets its own gradient and, given a sink, is updated.
#pragma once

#include <algorithm>
#include <span>

#include <dlpar/backend/cpu/kernels/relayout.hpp>
#include <dlpar/backend/cpu/product.hpp>
#include <dlpar/backend/cpu/scratch.hpp>
#include <dlpar/backend/cpu/sums.hpp>
#include <dlpar/backend/cpu/transpose.hpp>
#include <dlpar/backend/cpu/weight_layout.hpp>

namespace dlpar::detail::cpu {

template <class B>
class TokenLinear {
  using T = typename B::Scalar;

 public:
  TokenLinear(B& backend, const LinearProblem& problem)
      : context_(backend.context()), inputs_(problem.inputs), outputs_(problem.outputs) {}

  Needs prepare(Index rows, Mode /*mode*/) {
    rows_ = rows;
    Scratch<T> backward;
    claim(backward);
    return {.forward_scratch = size_of_packed(height(), std::min(inputs_, block)),
            .backward_scratch = backward.used(),
            .reads_output = false,
            .can_accumulate = true};
  }

  void forward(const Buffers<B>& buffers, const Weights<B>& weights) {
    const Images<T> packed = paneled(buffers.scratch.data(), height());
    for (Index row = 0; row < rows_; row += height()) {
      const Range rows = piece(row, height(), rows_);
      const T* const x = buffers.input.data() + row * inputs_;
      // Once even on a worker that has no inputs of a split layer, for the bias.
      for (Index first = 0; first == 0 || first < inputs_; first += block) {
        const Range inputs = piece(first, block, inputs_);
        typename Product<T>::Left left{x, Axis::strided(inputs_), Axis::strided(1)};
        if (inputs_ > block) {
          pack(x + first, inputs_, rows.size(), inputs.size(), packed);
          left = along_rows(packed);
        }
        const bool adds_bias = first == 0 && !weights.bias.empty();
        multiply<T>(context_, {.rows = rows.size(),
                               .columns = outputs_,
                               .depth = inputs.size(),
                               .left = left,
                               .right = {weights.weight.data() + slab_offset(inputs, {}),
                                         inputs.size() * panel_width},
                               .result = {buffers.output.data() + row * outputs_,
                                          Axis::strided(outputs_), panel_width},
                               .accumulate = first > 0,
                               .activation = {adds_bias ? weights.bias.data() : nullptr}});
      }
      buffers.reach(rows.end);
    }
  }

  void backward(const Buffers<B>& buffers, const Weights<B>& weights) {
    Scratch<T> scratch(buffers.scratch.data());
    claim(scratch);
    const bool is_trained = weights.sink != nullptr || !weights.weight_gradient.empty();
    if (is_trained) pack(buffers.input.data(), inputs_, rows_, inputs_, input_);
    for (Index output = 0; output < outputs_; output += slab) {
      const Range outputs = piece(output, slab, outputs_);
      pack_gradient(buffers, weights, outputs);
      for (Index input = 0; input < inputs_; input += block) {
        const Range inputs = piece(input, block, inputs_);
        if (!buffers.input_gradient.empty()) pass_gradient(buffers, weights, inputs, outputs);
        if (is_trained) make_weight_gradient(weights, inputs, outputs);
      }
    }
  }

 private:
  static constexpr Index block = WeightLayout::token_block;
  static constexpr Index slab = Multiplication<T>::max_depth;  ///< Its outputs.

  /// [panel][row][16]
  static Images<T> paneled(T* data, Index rows) { return Images<T>::paneled(data, 1, 1, rows); }

  static Index size_of_packed(Index rows, Index columns) {
    return panels_in(columns) * paneled(nullptr, rows).panel_stride;
  }

  static typename Product<T>::Left along_rows(const Images<T>& packed) {
    return {packed.data, Axis::strided(panel_width), Axis::paneled(packed.panel_stride)};
  }

  /// Of the rows that go forward together.
  Index height() const {
    return round_up(even_length(rows_, Multiplication<T>::max_rows * context_.team.size()),
                    tile_rows);
  }

  Index slab_offset(Range inputs, Range outputs) const {
    return inputs.begin * whole_panels(outputs_) + outputs.begin * inputs.size();
  }

  void claim(Scratch<T>& scratch) {
    const Index outputs = whole_panels(std::min(outputs_, slab));
    input_ = paneled(scratch.take(size_of_packed(rows_, inputs_)), rows_);
    gradient_ = paneled(scratch.take(size_of_packed(rows_, outputs)), rows_);
    workbench_ = scratch.take(whole_panels(std::min(inputs_, block)) * outputs);
  }

  /// Rows of a wide matrix often lie a power of two apart and would evict each other.
  void pack(const T* matrix, Index stride, Index rows, Index columns,
            const Images<T>& packed) const {
    if (rows == 0 || columns == 0) return;
    context_.split_images(1, columns, [&](Index, Range own) {
      context_.kernels.relayout({{1, rows}, own, {.data = matrix, .pixel_stride = stride}, packed});
    });
  }

  /// And sums it for the bias. Its padding is zero, so that the weights' stays so.
  void pack_gradient(const Buffers<B>& buffers, const Weights<B>& weights, Range outputs) const {
    const Index whole = outputs.size() / panel_width * panel_width;
    if (whole < outputs.size()) std::fill_n(gradient_.at(0, 0, whole), rows_ * panel_width, T{});
    if (rows_ > 0)
      pack(buffers.output_gradient.data() + outputs.begin, outputs_, rows_, outputs.size(),
           gradient_);
    if (weights.bias_gradient.empty()) return;
    T* const sums = weights.bias_gradient.data() + outputs.begin;
    context_.split_images(1, outputs.size(), [&](Index, Range own) {
      run_loop(context_.isa, own, SumChannels<T>{{1, rows_}, gradient_, sums});
    });
  }

  void pass_gradient(const Buffers<B>& buffers, const Weights<B>& weights, Range inputs,
                     Range outputs) const {
    const Index offset = slab_offset(inputs, outputs);
    const Index panel_size = outputs.size() * panel_width;
    context_.split_images(1, inputs.size(), [&](Index, Range own) {
      for (Index output = 0; output < outputs.size(); output += panel_width) {
        for (Index input = own.begin; input < own.end; input += panel_width) {
          transpose(std::min(panel_width, own.end - input),
                    std::min(panel_width, outputs.size() - output),
                    weights.weight.data() + offset + output * inputs.size() + input * panel_width,
                    panel_width,
                    workbench_ + panel_offset(input, panel_size) + output * panel_width,
                    panel_width);
        }
      }
    });
    multiply<T>(context_, {.rows = rows_,
                           .columns = inputs.size(),
                           .depth = outputs.size(),
                           .left = along_rows(gradient_),
                           .right = {workbench_, panel_size},
                           .result = {buffers.input_gradient.data() + inputs.begin,
                                      Axis::strided(inputs_), panel_width},
                           .accumulate = buffers.accumulates || outputs.begin > 0});
  }

  void make_weight_gradient(const Weights<B>& weights, Range inputs, Range outputs) const {
    GradientSink<B>* const sink = weights.sink;
    const Index offset = slab_offset(inputs, outputs);
    const Index size = whole_panels(outputs.size()) * inputs.size();
    const Index next = inputs.end < inputs_
                           ? slab_offset(piece(inputs.end, block, inputs_), outputs)
                           : outputs.end * std::min(block, inputs_);
    const auto state = sink == nullptr ? ConstValues<B>{} : sink->worth_prefetching();
    T* const result = sink == nullptr ? weights.weight_gradient.data() + offset : workbench_;
    multiply<T>(context_,
                {.rows = inputs.size(),
                 .columns = whole_panels(outputs.size()),
                 .depth = rows_,
                 .left = {input_.at(0, 0, inputs.begin), Axis::paneled(input_.panel_stride),
                          Axis::strided(panel_width)},
                 .right = {gradient_.data, gradient_.panel_stride},
                 .result = {result, Axis::strided(panel_width), inputs.size() * panel_width},
                 .upcoming = {{{weights.weight.data(), next, size},
                               {state.data(), offset, state.empty() ? 0 : size}}}});
    if (sink != nullptr) sink->apply(offset, {workbench_, static_cast<std::size_t>(size)});
  }

  Context<T>& context_;
  Index inputs_;
  Index outputs_;
  Index rows_ = 0;
  Images<T> input_;
  Images<T> gradient_;      // of a slab's outputs
  T* workbench_ = nullptr;  // a slab transposed, and then its gradient
};

}  // namespace dlpar::detail::cpu
