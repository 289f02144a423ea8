// A depthwise convolution, on the caller's own buffers. Its weights are [panel][tap][16].
//
// Along a row, each pass is a sum over taps of a shifted source. So is the input's gradient of a
// strided one, for the pixels of each phase: those that lie a stride apart.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include <dlpar/backend/cpu/context.hpp>
#include <dlpar/backend/cpu/kernels/depthwise.hpp>
#include <dlpar/backend/cpu/kernels/relayout.hpp>
#include <dlpar/backend/cpu/scratch.hpp>
#include <dlpar/backend/cpu/sums.hpp>
#include <dlpar/backend/operations.hpp>

namespace dlpar::detail::cpu {

/// Under a run of taps in a row of the kernel, pixel i of a phase has source i * step + shift, and
/// then the sources `step` apart.
struct TapRun {
  Index phase;
  Index first_tap;
  Index tap_step;
  Index length;
  Index shift;
};

/// By phase.
inline std::vector<TapRun> tap_runs(const Window& window, bool is_adjoint) {
  const Index taps = window.kernel.width;
  const Index stride = window.stride.width;
  const Index dilation = window.dilation.width;
  const Index apart = stride % dilation == 0 ? stride / dilation : taps;
  std::vector<TapRun> runs;
  for (Index phase = 0; phase < (is_adjoint ? stride : 1); ++phase) {
    for (Index start = 0; start < std::min(apart, taps); ++start) {
      if (is_adjoint && (phase + window.padding.width - start * dilation) % stride != 0) continue;
      const Index count = ceil_div(taps - start, apart);
      for (Index i = 0, most = even_length(count, max_chain); i < count; i += most) {
        const Index length = std::min(most, count - i);
        const Index tap = start + (is_adjoint ? i + length - 1 : i) * apart;
        const Index reach = tap * dilation - window.padding.width;
        runs.push_back({phase, tap, is_adjoint ? -apart : apart, length,
                        is_adjoint ? (phase - reach) / stride : reach});
      }
    }
  }
  return runs;
}

template <class B>
class DepthwiseConvolution {
  using T = typename B::Scalar;

 public:
  DepthwiseConvolution(Context<T>& context, const ConvProblem& problem)
      : context_(context),
        window_(problem.window),
        image_(problem.image),
        output_(problem.output()),
        channels_(problem.in_channels),
        relu_(problem.epilogue.relu),
        runs_{tap_runs(window_, false), tap_runs(window_, true)},
        zeros_(channels_),
        bias_sums_(channels_) {}

  Needs prepare(Index /*samples*/, Mode /*mode*/) const {
    const Index waste = context_.team.size() * staggered(channels_);
    return {.forward_scratch = waste,
            .backward_scratch = waste + weights_size() + channels_,
            .reads_output = relu_,
            .can_accumulate = true,
            .asks_for_rows = true};
  }

  void forward(const Buffers<B>& buffers, const Weights<B>& weights) const {
    const Sweep sweep{.source = buffers.input.data(),
                      .result = buffers.output.data(),
                      .weights = const_cast<T*>(weights.weight.data()),
                      .activation = {weights.bias.empty() ? nullptr : weights.bias.data(), relu_}};
    const Index rows = buffers.samples * output_.height;
    for (Index first = 0; first < rows; first += context_.team.size() * rows_at_once()) {
      const Range lot = piece(first, context_.team.size() * rows_at_once(), rows);
      filter(sweep, lot, buffers.scratch.data());
      buffers.reach(lot.end * output_.width);
    }
  }

  void backward(const Buffers<B>& buffers, const Weights<B>& weights) {
    T* const partial = buffers.scratch.data() + context_.team.size() * staggered(channels_);
    const Sweep of_input{.is_adjoint = true,
                         .source = buffers.output_gradient.data(),
                         .result = buffers.input_gradient.data(),
                         .weights = const_cast<T*>(weights.weight.data()),
                         .accumulates = buffers.accumulates};
    const Sweep of_weights{.of_weights = true,
                           .source = buffers.input.data(),
                           .result = buffers.output_gradient.data(),
                           .weights = partial};
    std::fill(weights.weight_gradient.begin(), weights.weight_gradient.end(), T{});
    std::fill(bias_sums_.begin(), bias_sums_.end(), Wide<T>{});
    std::fill_n(partial, weights_size(), T{});

    const Index rows = buffers.samples * output_.height;
    for (Index first = 0, pixels = 0; first < rows; first += rows_at_once()) {
      const Range lot = piece(first, rows_at_once(), rows);
      buffers.reach(lot.end * output_.width);
      undo_epilogue(buffers, lot,
                    weights.bias_gradient.empty() ? nullptr : partial + weights_size());
      if (!buffers.input_gradient.empty())
        filter(of_input, {inputs_within(lot.begin), inputs_within(lot.end)},
               buffers.scratch.data());
      if (weights.weight_gradient.empty()) continue;
      // Threads take whole panels, so that each owns its part of the sum.
      context_.split_images(1, channels_, [&](Index, Range own) {
        for (Index row = lot.begin; row < lot.end; ++row)
          sweep_row(of_weights, row, own, const_cast<T*>(zeros_.data()));
      });
      // Summing in two levels keeps the rounding error of a large batch small.
      pixels += lot.size() * output_.width;
      if (pixels < 1024 && lot.end < rows) continue;
      for (Index i = 0; i < weights_size(); ++i)
        weights.weight_gradient[i] += std::exchange(partial[i], 0);
      pixels = 0;
    }
    for (Index c = 0; c < std::ssize(weights.bias_gradient); ++c)
      weights.bias_gradient[c] = static_cast<T>(bias_sums_[c]);
  }

 private:
  struct Sweep {
    bool is_adjoint = false;
    bool of_weights = false;
    const T* source;
    T* result;
    T* weights;
    Activation<T> activation = {};
    bool accumulates = false;
  };

  static constexpr Index most_chains = 32;

  Index weights_size() const { return window_.kernel.area() * whole_panels(channels_); }

  /// Of the output, counted through all images.
  Index rows_at_once() const {
    return std::max<Index>((Index{32} << 10) / (image_.width * window_.stride.height * channels_),
                           1);
  }

  /// The rows of the input that no row of the output from this one on has under its window.
  Index inputs_within(Index row) const {
    const Index top = row % output_.height * window_.stride.height - window_.padding.height;
    return row / output_.height * image_.height + std::clamp<Index>(top, 0, image_.height);
  }

  void undo_epilogue(const Buffers<B>& buffers, Range rows, T* sums) {
    if (!relu_ && sums == nullptr) return;
    const Size2 size{rows.size(), output_.width};
    const Index start = rows.begin * output_.width * channels_;
    const auto gradient = Images<T>::dense(buffers.output_gradient.data() + start, size.height,
                                           size.width, channels_);
    context_.split_images(1, channels_, [&](Index, Range own) {
      if (relu_)
        context_.kernels.relayout({size, own, gradient, gradient, buffers.output.data() + start});
      if (sums != nullptr) run_loop(context_.isa, own, SumChannels<T>{size, gradient, sums});
    });
    for (Index c = 0; c < channels_ && sums != nullptr; ++c) bias_sums_[c] += sums[c];
  }

  void filter(const Sweep& sweep, Range rows, T* waste) const {
    context_.team.split(rows.size(), [&](Range own, int thread) {
      for (Index row = rows.begin + own.begin; row < rows.begin + own.end; ++row)
        sweep_row(sweep, row, {0, channels_}, waste + thread * staggered(channels_));
    });
  }

  /// The row of the source under a row of the kernel, or -1.
  Index source_row(const Sweep& sweep, Index y, Index tap) const {
    const Index reach = tap * window_.dilation.height - window_.padding.height;
    const Index stride = window_.stride.height;
    if (!sweep.is_adjoint) return y * stride + reach < image_.height ? y * stride + reach : -1;
    return (y - reach) % stride == 0 && y - reach < output_.height * stride ? (y - reach) / stride
                                                                            : -1;
  }

  /// Every `step`th pixel of a row from the `first` on, or `outside`.
  template <Index Count, class U>
  void point(U** pixels, U* row, Index width, Index first, Index step, U* outside) const {
    DLPAR_UNROLL
    for (Index i = 0; i < Count; ++i) {
      const Index x = first + i * step;
      pixels[i] = static_cast<std::size_t>(x) < static_cast<std::size_t>(width)
                      ? row + x * channels_
                      : outside;
    }
  }

  void sweep_row(const Sweep& sweep, Index row, Range channels, T* outside) const {
    const auto [from, to] =
        sweep.is_adjoint ? std::pair(output_, image_) : std::pair(image_, output_);
    const Index phases = sweep.is_adjoint ? window_.stride.width : 1;
    const Index step = sweep.is_adjoint ? 1 : window_.stride.width;
    const Index y = row % to.height;
    const T* const source = sweep.source + row / to.height * from.area() * channels_;
    T* const result = sweep.result + row * to.width * channels_;

    // The processor cannot guess the next rows from the order in which tiles read these.
    const Index visits = ceil_div(to.width, depthwise_tile) * panels_in(channels.size());
    const Index newest =
        y * window_.stride.height + window_.reach().height - window_.padding.height;
    const Index length = to.width * channels_;
    const Index ahead = (row + (sweep.of_weights ? rows_at_once() : 1)) * length;
    Lookaheads lookaheads;
    lookaheads.add(Lookahead(sweep.result, ahead, length, visits));
    if (!sweep.is_adjoint) {
      lookaheads.add(Lookahead(source, newest * from.width * channels_,
                               window_.stride.height * from.width * channels_, visits));
    }

    std::array<TapChain<T>, most_chains> chains;
    for (Index first = 0; first * phases < to.width; first += depthwise_tile) {
      for (Index phase = 0; phase < phases; ++phase) {
        DepthwiseTile<T> tile{{},
                              chains.data(),
                              0,
                              channels,
                              sweep.weights,
                              window_.kernel.area() * panel_width,
                              {sweep.activation.bias},
                              sweep.accumulates,
                              &lookaheads};
        point<depthwise_tile>(tile.pixels, result, to.width, first * phases + phase, phases,
                              outside);
        for (Index tap_y = 0; tap_y < window_.kernel.height; ++tap_y) {
          const Index source_y = source_row(sweep, y, tap_y);
          if (source_y < 0) continue;
          for (const TapRun& run : runs_[sweep.is_adjoint]) {
            if (run.phase != phase) continue;
            if (tile.chain_count == most_chains) finish(sweep, tile);
            TapChain<T>& chain = chains[tile.chain_count++];
            point<depthwise_tile + max_chain - 1>(
                chain.pixels, source + source_y * from.width * channels_, from.width,
                first * step + run.shift, step, zeros_.data());
            chain.length = run.length;
            chain.first_tap = tap_y * window_.kernel.width + run.first_tap;
            chain.tap_step = run.tap_step;
          }
        }
        tile.activation.relu = sweep.activation.relu;
        finish(sweep, tile);
      }
    }
  }

  /// With ever narrower vectors. It leaves `tile` ready to add further chains.
  void finish(const Sweep& sweep, DepthwiseTile<T>& tile) const {
    const Range all = tile.channels;
    tile.channels.end = all.begin;
    for (const DepthwiseKernels<T>& kernels : context_.kernels.depthwise) {
      const Index done = tile.channels.end;
      if (done == all.end) break;
      tile.channels = {done, done + ((all.end - done) & -kernels.lanes)};
      if (!tile.channels.empty())
        (sweep.of_weights ? kernels.weight_gradient : kernels.filter)(tile);
    }
    tile.channels = all;
    tile.chain_count = 0;
    tile.activation.bias = nullptr;
    tile.accumulate = true;
  }

  Context<T>& context_;
  Window window_;
  Size2 image_;
  Size2 output_;
  Index channels_;
  bool relu_;
  std::array<std::vector<TapRun>, 2> runs_;  // forward, and for the input's gradient
  std::vector<T> zeros_;
  std::vector<Wide<T>> bias_sums_;
};

}  // namespace dlpar::detail::cpu
