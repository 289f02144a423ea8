// Picks an algorithm for a convolution and feeds it, group by group and a few images at a time.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>

#include <dlpar/backend/cpu/conv/depthwise.hpp>
#include <dlpar/backend/cpu/conv/direct.hpp>
#include <dlpar/backend/cpu/conv/staged_input.hpp>
#include <dlpar/backend/cpu/conv/staged_output.hpp>
#include <dlpar/backend/cpu/conv/winograd.hpp>
#include <dlpar/backend/cpu/weight_layout.hpp>

namespace dlpar::detail::cpu {

template <class B>
class Convolution {
  using T = typename B::Scalar;

 public:
  Convolution(B& backend, const ConvProblem& problem)
      : context_(backend.context()),
        problem_(problem),
        is_depthwise_(problem.groups == problem.in_channels &&
                      problem.groups == problem.out_channels && problem.groups > 1),
        groups_(is_depthwise_ ? 1 : problem.groups),
        group_{problem.image, problem.output(), problem.window, problem.in_channels / groups_,
               problem.out_channels / groups_},
        result_size_(pools() ? problem.epilogue.max_pool->output(group_.output) : group_.output) {}

  Convolution(const Convolution&) = delete;
  Convolution& operator=(const Convolution&) = delete;
  ~Convolution() = default;

  Needs prepare(Index samples, Mode mode) {
    algorithm_ = &choose_algorithm(samples);
    staging_ = algorithm_->staging();
    Scratch<T> forward;
    Scratch<T> backward;
    claim_forward(forward);
    claim_backward(backward);
    const bool keeps_winners = pools() && mode == Mode::training;
    return {.saved = keeps_winners ? samples * result_size_.area() * problem_.out_channels : 0,
            .forward_scratch = forward.used(),
            .backward_scratch = backward.used(),
            .reads_output = problem_.epilogue.relu && !pools()};
  }

  void forward(const Buffers<B>& buffers, const Weights<B>& weights) {
    if (buffers.samples == 0) return;
    Scratch<T> scratch(buffers.scratch.data());
    const auto [input, output, bias] = claim_forward(scratch);
    const bool stages_output = pools() || !staging_.writes_any_output;
    input.zero();

    for (Index group = 0; group < groups_; ++group) {
      algorithm_->begin_forward(weights.weight.data() + group * weights_of_group());
      const Activation<T> finish{pad_bias(weights, group, bias), problem_.epilogue.relu};
      for (Index first = 0; first < buffers.samples; first += staging_.images) {
        const Index count = std::min(staging_.images, buffers.samples - first);
        const Images<T> result = results(buffers.output, group, first);
        algorithm_->forward(count, input.copy_in(count, inputs(buffers.input, group, first)),
                            stages_output ? output.images() : result, finish);
        if (stages_output) output.copy_out(count, result, results(buffers.saved, group, first).data);
      }
    }
  }

  void backward(const Buffers<B>& buffers, const Weights<B>& weights) {
    std::fill(weights.bias_gradient.begin(), weights.bias_gradient.end(), T{});
    if (buffers.samples == 0) {
      return std::fill(weights.weight_gradient.begin(), weights.weight_gradient.end(), T{});
    }
    Scratch<T> scratch(buffers.scratch.data());
    const BackwardStage stage = claim_backward(scratch);
    stage.input.zero();
    stage.output_gradient.zero();

    for (Index group = 0; group < groups_; ++group) {
      const Index offset = group * weights_of_group();
      algorithm_->begin_backward({at(weights.weight, offset), at(weights.weight_gradient, offset),
                                  !buffers.input_gradient.empty()});
      for (Index first = 0; first < buffers.samples; first += staging_.images) {
        backward_images(stage, buffers, weights, group,
                        piece(first, staging_.images, buffers.samples));
      }
      algorithm_->end_backward();
    }
  }

 private:
  struct ForwardStage {
    StagedInput<T> input;
    StagedOutput<T> output;
    T* bias;
  };
  struct BackwardStage {
    StagedInput<T> input;
    StagedInput<T> input_gradient;
    StagedOutput<T> output_gradient;
  };

  bool pools() const { return problem_.epilogue.max_pool.has_value(); }
  Index weights_of_group() const { return group_.depth() * whole_panels(group_.out_channels); }

  ConvAlgorithm<T>& choose_algorithm(Index samples) {
    if (is_depthwise_) return depthwise_.emplace(context_, group_, samples);

    ConvAlgorithm<T>* best = &direct_.emplace(context_, group_, samples, groups_ == 1);
    if (context_.convolution == ConvolutionAlgorithm::direct) return *best;
    double least = context_.convolution == ConvolutionAlgorithm::automatic
                       ? DirectConv<T>::cost(group_)
                       : std::numeric_limits<double>::infinity();
    for (const WinogradKernels<T>& kernels : context_.kernels.winograd) {
      const auto tiling = WinogradTiling::of(group_, kernels.outputs, kernels.taps);
      if (!tiling || !tiling->accurate_for(samples)) continue;
      if (tiling->cost(group_.out_channels, samples) >= least) continue;
      least = tiling->cost(group_.out_channels, samples);
      best = &winograd_.emplace(context_, group_, samples, kernels, *tiling);
    }
    return *best;
  }

  ForwardStage claim_forward(Scratch<T>& scratch) {
    algorithm_->claim_forward(scratch);
    return {{context_, group_, staging_, scratch},
            {context_, group_, staging_, problem_.epilogue, scratch},
            scratch.take(whole_panels(group_.out_channels))};
  }

  BackwardStage claim_backward(Scratch<T>& scratch) {
    algorithm_->claim_backward(scratch);
    return {{context_, group_, staging_, scratch},
            {context_, group_, staging_, scratch},
            {context_, group_, staging_, problem_.epilogue, scratch}};
  }

  void backward_images(const BackwardStage& stage, const Buffers<B>& buffers,
                       const Weights<B>& weights, Index group, Range samples) {
    const Index count = samples.size();
    const ConstValues<B> record = pools()                   ? buffers.saved
                                  : problem_.epilogue.relu ? buffers.output
                                                            : Values<B>{};
    stage.output_gradient.copy_gradient_in(
        count, results(buffers.output_gradient, group, samples.begin),
        results(record, group, samples.begin).data,
        at(weights.bias_gradient, group * group_.out_channels));

    const Images<T> result = inputs(buffers.input_gradient, group, samples.begin);
    BackwardImages<T> images{count, {}, stage.output_gradient.images(), {}};
    if (!weights.weight_gradient.empty()) {
      images.input = stage.input.copy_in(count, inputs(buffers.input, group, samples.begin));
    }
    if (result.data != nullptr) images.input_gradient = stage.input_gradient.zeros_for(count, result);
    algorithm_->backward(images);
    if (result.data != nullptr) stage.input_gradient.copy_out(count, result);
  }

  /// Kernels read a bias in whole panels.
  const T* pad_bias(const Weights<B>& weights, Index group, T* padded) const {
    if (weights.bias.empty()) return nullptr;
    const Index channels = group_.out_channels;
    std::fill(std::copy_n(weights.bias.data() + group * channels, channels, padded),
              padded + whole_panels(channels), T{});
    return padded;
  }

  template <class U>
  static U* at(std::span<U> values, Index offset) {
    return values.empty() ? nullptr : values.data() + offset;
  }

  template <class U>
  Images<U> inputs(std::span<U> values, Index group, Index first) const {
    return Images<U>::dense(at(values, group * group_.in_channels), problem_.image.height,
                            problem_.image.width, problem_.in_channels)
        .from(first);
  }

  template <class U>
  Images<U> results(std::span<U> values, Index group, Index first) const {
    return Images<U>::dense(at(values, group * group_.out_channels), result_size_.height,
                            result_size_.width, problem_.out_channels)
        .from(first);
  }

  Context<T>& context_;
  ConvProblem problem_;
  bool is_depthwise_;
  Index groups_;
  ConvGroup group_;
  Size2 result_size_;
  Staging staging_;
  // Held in place, so that a new batch size allocates nothing.
  std::optional<DirectConv<T>> direct_;
  std::optional<WinogradConv<T>> winograd_;
  std::optional<DepthwiseConv<T>> depthwise_;
  ConvAlgorithm<T>* algorithm_ = nullptr;
};

}  // namespace dlpar::detail::cpu
