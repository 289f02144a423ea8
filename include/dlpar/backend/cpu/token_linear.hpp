// y = x Wt + b for the many rows of sequences. With hundreds of rows, transposing a slab of weights
// costs less than transposing the gradients, which is what `Linear` does for its few.
//
// The backward pass takes a slab of weights at a time. While that is in cache it serves the input's
// gradient and gets its own, a run of rows at a time, and then, given a sink, is updated.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <type_traits>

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
    return {.backward_scratch = backward.used(), .reads_output = false, .can_accumulate = true};
  }

  void forward(const Buffers<B>& buffers, const Weights<B>& weights) {
    for (Index row = 0; row < rows_; row += height()) {
      const Range rows = piece(row, height(), rows_);
      const T* const x = buffers.input.data() + row * inputs_;
      // Once even on a worker that has no inputs of a split layer, for the bias.
      for (Index first = 0; first == 0 || first < inputs_; first += block) {
        const Range inputs = piece(first, block, inputs_);
        const bool adds_bias = first == 0 && !weights.bias.empty();
        multiply<T>(context_, {.rows = rows.size(),
                               .columns = outputs_,
                               .depth = inputs.size(),
                               .left = {x + first, Axis::strided(inputs_), Axis::strided(1)},
                               .right = {weights.weight.data() + slab_offset(inputs, {}),
                                         inputs.size() * panel_width},
                               .result = {buffers.output.data() + row * outputs_,
                                          Axis::strided(outputs_), panel_width},
                               .accumulate = first > 0,
                               .activation = {adds_bias ? weights.bias.data() : nullptr},
                               .in_bands = true});
      }
      buffers.reach(rows.end);
    }
  }

  void backward(const Buffers<B>& buffers, const Weights<B>& weights) {
    // A worker may have no outputs of a split layer.
    if (outputs_ == 0 && !buffers.accumulates)
      std::fill(buffers.input_gradient.begin(), buffers.input_gradient.end(), T{});
    Scratch<T> scratch(buffers.scratch.data());
    claim(scratch);
    for (Index output = 0; output < outputs_; output += slab) {
      const Range outputs = piece(output, slab, outputs_);
      bias_sums_.fill(0);
      // Once even without rows, for a gradient of zeros.
      for (Index row = 0; row == 0 || row < rows_; row += run_length()) {
        const Range rows = piece(row, run_length(), rows_);
        for (Index input = 0; input == 0 || input < inputs_; input += block) {
          const Part part{rows, piece(input, block, inputs_), outputs};
          if (!buffers.input_gradient.empty()) pass_gradient(buffers, weights, part);
          // Now that it is in cache.
          if (input == 0)
            pack_gradient(buffers.output_gradient.data(), rows, outputs,
                          !weights.bias_gradient.empty());
          if (weights.sink != nullptr || !weights.weight_gradient.empty())
            add_weight_gradient(buffers, weights, part);
        }
      }
      for (Index i = 0; i < outputs.size() && !weights.bias_gradient.empty(); ++i)
        weights.bias_gradient[output + i] = static_cast<T>(bias_sums_[i]);
    }
  }

 private:
  static constexpr Index block = WeightLayout::token_block;
  static constexpr Index slab = Multiplication<T>::max_depth;  ///< Its outputs.

  struct Part {
    Range rows;
    Range inputs;
    Range outputs;
  };

  /// Of the rows that go forward together.
  Index height() const {
    return round_up(even_length(rows_, Multiplication<T>::max_rows * context_.team.size()),
                    tile_rows);
  }

  /// And backward. It decides the order of sums, so it does not depend on the team.
  Index run_length() const {
    constexpr Index most = 2 * Multiplication<T>::max_depth;
    return rows_ <= most ? std::max<Index>(rows_, 1) : Multiplication<T>::max_rows;
  }

  Index slab_offset(Range inputs, Range outputs) const {
    return inputs.begin * whole_panels(outputs_) + outputs.begin * inputs.size();
  }

  Index slab_size() const {
    return whole_panels(std::min(inputs_, block)) * whole_panels(std::min(outputs_, slab));
  }
  Index sliver_size() const { return staggered(run_length() * tile_rows); }
  Index slivers_size() const {
    return ceil_div(std::min(inputs_, block), tile_rows) * sliver_size();
  }

  /// What later runs of rows, or later slabs, use again has a place for each block of inputs.
  void claim(Scratch<T>& scratch) {
    const Index blocks = ceil_div(inputs_, block);
    const Index runs = ceil_div(rows_, run_length());
    gradient_ = Images<T>::paneled(nullptr, 1, 1, run_length());
    gradient_.data = scratch.take(panels_in(std::min(outputs_, slab)) * gradient_.panel_stride);
    slivers_ = scratch.take((outputs_ > slab ? runs * blocks : 1) * slivers_size());
    transposed_ = scratch.take((runs > 1 ? blocks : 1) * slab_size());
    slab_gradient_ = runs > 1 ? scratch.take(blocks * slab_size()) : transposed_;
  }

  T* slab_in(T* slabs, const Part& part) const {
    return slabs + (rows_ > run_length() ? part.inputs.begin / block * slab_size() : 0);
  }

  /// What `pack_slivers` will read, if that is one run of memory and leaves room in the cache.
  Upcoming<T> input_of(const Buffers<B>& buffers, const Part& part) const {
    if (inputs_ > 2 * block || part.inputs.begin > 0) return {};
    return {buffers.input.data(), part.rows.begin * inputs_, part.rows.size() * inputs_};
  }

  /// Its padding is zero, so that the weights' stays so.
  void pack_gradient(const T* gradient, Range rows, Range outputs, bool sums_bias) {
    if (rows.empty()) return;
    const Index whole = outputs.size() / panel_width * panel_width;
    if (whole < outputs.size())
      std::fill_n(gradient_.at(0, 0, whole), rows.size() * panel_width, T{});
    const Images<const T> from{.data = gradient + rows.begin * outputs_ + outputs.begin,
                               .pixel_stride = outputs_};
    context_.split_images(1, outputs.size(), [&](Index, Range own) {
      context_.kernels.relayout({{1, rows.size()}, own, from, gradient_});
    });
    if (!sums_bias) return;
    std::array<T, slab> sums;
    run_loop(context_.isa, {0, outputs.size()},
             SumChannels<T>{{1, rows.size()}, gradient_, sums.data()});
    for (Index i = 0; i < outputs.size(); ++i) bias_sums_[i] += sums[i];
  }

  /// To [sliver][row][6]. A sliver is the columns that one register tile reads, from end to end.
  void pack_slivers(const T* input, const Part& part, T* slivers) const {
    constexpr Index rows_at_once = 8;
    const Index stride = inputs_;
    const Index size = sliver_size();
    const Index whole = part.inputs.size() / tile_rows;
    context_.team.split(ceil_div(part.rows.size(), rows_at_once), [&](Range runs, int) {
      for (Index run = runs.begin; run < runs.end; ++run) {
        const Range rows = piece(run * rows_at_once, rows_at_once, part.rows.size());
        const auto copy = [&, from = input + part.rows.begin * stride + part.inputs.begin](
                              Index sliver, auto count) {
          for (Index row = rows.begin; row < rows.end; ++row)
            std::memcpy(slivers + sliver * size + row * tile_rows,
                        from + row * stride + sliver * tile_rows, count * sizeof(T));
        };
        for (Index sliver = 0; sliver < whole; ++sliver)
          copy(sliver, std::integral_constant<Index, tile_rows>{});
        if (part.inputs.size() > whole * tile_rows) copy(whole, part.inputs.size() % tile_rows);
      }
    });
  }

  void transpose_slab(const T* weights, const Part& part, T* to) const {
    const Index inputs = part.inputs.size();
    const Index outputs = part.outputs.size();
    context_.split_images(1, inputs, [&](Index, Range own) {
      for (Index output = 0; output < outputs; output += panel_width) {
        for (Index input = own.begin; input < own.end; input += panel_width) {
          transpose(std::min(panel_width, own.end - input), std::min(panel_width, outputs - output),
                    weights + output * inputs + input * panel_width, panel_width,
                    to + input * outputs + output * panel_width, panel_width);
        }
      }
    });
  }

  void pass_gradient(const Buffers<B>& buffers, const Weights<B>& weights, const Part& part) const {
    const auto& [rows, inputs, outputs] = part;
    T* const transposed = slab_in(transposed_, part);
    if (rows.begin == 0)
      transpose_slab(weights.weight.data() + slab_offset(inputs, outputs), part, transposed);
    const Index next = inputs.end < inputs_
                           ? slab_offset(piece(inputs.end, block, inputs_), outputs)
                           : outputs.end * std::min(block, inputs_);
    multiply<T>(context_,
                {.rows = rows.size(),
                 .columns = inputs.size(),
                 .depth = outputs.size(),
                 .left = {buffers.output_gradient.data() + rows.begin * outputs_ + outputs.begin,
                          Axis::strided(outputs_), Axis::strided(1)},
                 .right = {transposed, outputs.size() * panel_width},
                 .result = {buffers.input_gradient.data() + rows.begin * inputs_ + inputs.begin,
                            Axis::strided(inputs_), panel_width},
                 .accumulate = buffers.accumulates || outputs.begin > 0,
                 .upcoming = {{{weights.weight.data(), next, rows.begin == 0 ? slab_size() : 0},
                               outputs.begin == 0 ? input_of(buffers, part) : Upcoming<T>{}}},
                 .in_bands = true});
  }

  void add_weight_gradient(const Buffers<B>& buffers, const Weights<B>& weights,
                           const Part& part) const {
    const auto& [rows, inputs, outputs] = part;
    const Index place = rows.begin / run_length() * ceil_div(inputs_, block) + inputs.begin / block;
    T* const slivers = slivers_ + (outputs_ > slab && !rows.empty() ? place * slivers_size() : 0);
    if (outputs.begin == 0) pack_slivers(buffers.input.data(), part, slivers);

    const Index offset = slab_offset(inputs, outputs);
    const Index size = whole_panels(outputs.size()) * inputs.size();
    const bool applies = weights.sink != nullptr && rows.end == rows_;
    const auto state = [&](int which) {
      const ConstValues<B> all =
          applies ? weights.sink->worth_prefetching(which) : ConstValues<B>{};
      return Upcoming<T>{all.data(), offset, all.empty() ? 0 : size};
    };
    T* const result = weights.sink != nullptr ? slab_in(slab_gradient_, part)
                                              : weights.weight_gradient.data() + offset;
    multiply<T>(
        context_,
        {.rows = inputs.size(),
         .columns = whole_panels(outputs.size()),
         .depth = rows.size(),
         .left = {slivers, {{tile_rows, 1}, {.stride = sliver_size()}}, Axis::strided(tile_rows)},
         .right = {gradient_.data, gradient_.panel_stride},
         .result = {result, Axis::strided(panel_width), inputs.size() * panel_width},
         .accumulate = rows.begin > 0,
         .upcoming = {state(0), state(1)},
         .in_bands = true});
    if (applies) weights.sink->apply(offset, {result, static_cast<std::size_t>(size)});
  }

  Context<T>& context_;
  Index inputs_;
  Index outputs_;
  Index rows_ = 0;
  // The backward pass's scratch.
  Images<T> gradient_;  // of a run's rows and a slab's outputs
  T* slivers_ = nullptr;
  T* transposed_ = nullptr;
  T* slab_gradient_ = nullptr;
  std::array<Wide<T>, slab> bias_sums_{};
};

}  // namespace dlpar::detail::cpu
