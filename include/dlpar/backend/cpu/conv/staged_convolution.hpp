// Feeds a convolution to its algorithm, group by group and a few images at a time.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include <dlpar/backend/backend.hpp>
#include <dlpar/backend/cpu/conv/bundle.hpp>
#include <dlpar/backend/cpu/conv/choice.hpp>
#include <dlpar/backend/cpu/conv/staged_input.hpp>
#include <dlpar/backend/cpu/conv/staged_output.hpp>

namespace dlpar::detail::cpu {

template <class B>
class StagedConvolution {
  using T = typename B::Scalar;

 public:
  StagedConvolution(Context<T>& context, const ConvProblem& problem)
      : context_(context), problem_(problem), bundle_(problem), bias_sums_(problem.out_channels) {
    // Where no pixel needs another, each row is an image, so that a few fit the cache.
    if (is_pointwise(problem.window) && !pools()) {
      images_per_sample_ = std::exchange(problem_.image.height, 1);
    }
    groups_ = problem.groups / bundle_.groups();
    group_ = {problem_.image, problem_.output(), problem.window, problem.in_channels / groups_,
              problem.out_channels / groups_};
    result_size_ = pools() ? problem.epilogue.max_pool->output(group_.output) : group_.output;
  }

  StagedConvolution(const StagedConvolution&) = delete;
  StagedConvolution& operator=(const StagedConvolution&) = delete;
  ~StagedConvolution() = default;

  Needs prepare(Index samples, Mode mode) {
    images_ = samples * images_per_sample_;
    algorithm_ = &choice_.choose(context_, problem_, group_, images_);
    staging_ = algorithm_->staging();
    Scratch<T> forward;
    Scratch<T> backward;
    claim_forward(forward);
    claim_backward(backward);
    const std::optional<Window>& pool = problem_.epilogue.max_pool;
    const Index outputs = images_ * result_size_.area() * problem_.out_channels;
    return {.saved = pool && mode == Mode::training ? Winners<T>::room_for(outputs, *pool) : 0,
            .forward_scratch = forward.used(),
            .backward_scratch = backward.used(),
            .reads_output = problem_.epilogue.relu && !pools(),
            .can_accumulate = true,
            .asks_for_rows = true};
  }

  void forward(const Buffers<B>& buffers, const Weights<B>& weights) {
    if (images_ == 0) return;
    Scratch<T> scratch(buffers.scratch.data());
    const auto [input, output, bias] = claim_forward(scratch);
    const bool stages_output = pools() || !staging_.writes_any_output;
    input.zero();

    for (Index group = 0; group < groups_; ++group) {
      algorithm_->begin_forward(bundle_.join(at(weights.weight, group * weights_of_group())));
      const Activation<T> finish{pad_bias(weights, group, bias), problem_.epilogue.relu};
      for (Index first = 0; first < images_; first += staging_.images) {
        const Index count = std::min(staging_.images, images_ - first);
        const Images<T> source = inputs(buffers.input, group, first);
        const Images<T> result = results(buffers.output, group, first);
        algorithm_->forward({count,
                             input.copy_in(count, source),
                             stages_output ? output.images() : result,
                             finish,
                             {after(source, count), after(result, count)}});
        if (stages_output) {
          output.copy_out(count, result, winners(buffers, group, first));
        }
        if (group + 1 == groups_) buffers.reach((first + count) * result_size_.area());
      }
    }
  }

  void backward(const Buffers<B>& buffers, const Weights<B>& weights) {
    if (images_ == 0) {
      std::fill(weights.bias_gradient.begin(), weights.bias_gradient.end(), T{});
      return std::fill(weights.weight_gradient.begin(), weights.weight_gradient.end(), T{});
    }
    Scratch<T> scratch(buffers.scratch.data());
    const BackwardStage stage = claim_backward(scratch);
    stage.input.zero();
    if (!borrows_gradient() || group_.out_channels % panel_width != 0) stage.output_gradient.zero();
    std::fill(bias_sums_.begin(), bias_sums_.end(), Wide<T>{});

    for (Index group = 0; group < groups_; ++group) {
      T* const gradient = at(weights.weight_gradient, group * weights_of_group());
      algorithm_->begin_backward({bundle_.join(at(weights.weight, group * weights_of_group())),
                                  bundle_.room_for(gradient), !buffers.input_gradient.empty()});
      for (Index first = 0; first < images_; first += staging_.images) {
        backward_images(stage, buffers, weights, group, first);
      }
      algorithm_->end_backward();
      bundle_.split(gradient);
    }
    for (Index c = 0; c < std::ssize(weights.bias_gradient); ++c)
      weights.bias_gradient[c] = static_cast<T>(bias_sums_[c]);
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
  bool borrows_gradient() const { return staging_.reads_any_output_gradient && !pools(); }
  Index weights_of_group() const { return group_.depth() * whole_panels(group_.out_channels); }

  ForwardStage claim_forward(Scratch<T>& scratch) {
    algorithm_->claim_forward(scratch);
    bundle_.claim(scratch);
    return {{context_, group_, staging_, scratch},
            {context_, group_, staging_, problem_.epilogue, scratch},
            scratch.take(whole_panels(group_.out_channels))};
  }

  BackwardStage claim_backward(Scratch<T>& scratch) {
    algorithm_->claim_backward(scratch);
    bundle_.claim(scratch);
    return {{context_, group_, staging_, scratch},
            {context_, group_, staging_, scratch},
            {context_, group_, staging_, problem_.epilogue, scratch}};
  }

  void backward_images(const BackwardStage& stage, const Buffers<B>& buffers,
                       const Weights<B>& weights, Index group, Index first) {
    const Index count = std::min(staging_.images, images_ - first);
    const Values<B> output = problem_.epilogue.relu && !pools() ? buffers.output : Values<B>{};
    const Images<T> record = results(output, group, first);
    const Images<T> gradient = results(buffers.output_gradient, group, first);
    const Images<T> source = inputs(buffers.input, group, first);
    const Images<T> result = inputs(buffers.input_gradient, group, first);
    const bool stages_result = result.data != nullptr && !staging_.writes_any_input_gradient;

    buffers.reach((first + count) * result_size_.area());
    // Kernels read whole vectors, which must not pass the end of the buffer.
    const Index elements_after = (images_ - first - count) * gradient.image_stride;
    const bool is_borrowed = borrows_gradient() && (group_.out_channels % panel_width == 0 ||
                                                    elements_after >= panel_width);
    const Images<T> unfused = is_borrowed ? gradient : stage.output_gradient.images();
    stage.output_gradient.undo_epilogue(
        count, gradient, winners(buffers, group, first), record.data, unfused,
        weights.bias_gradient.empty() ? nullptr : &bias_sums_[group * group_.out_channels]);
    algorithm_->backward(
        {.count = count,
         .input =
             weights.weight_gradient.empty() ? Images<T>{} : stage.input.copy_in(count, source),
         .output_gradient = unfused,
         .input_gradient = stages_result
                               ? stage.input_gradient.start_sum(count, result, buffers.accumulates)
                               : result,
         .accumulates = buffers.accumulates,
         .next_inputs = {after(source, count), after(result, 0)},
         .next_outputs = {after(gradient, count), after(record, count)}});
    if (stages_result) stage.input_gradient.copy_out(count, result);
  }

  /// The staged batch that starts `skipped` images into `images`, if all of it will be used.
  [[gnu::noinline]] Upcoming<T> after(const Images<T>& images, Index skipped) const {
    if (images.data == nullptr || groups_ > 1) return {};
    return {images.data, skipped * images.image_stride, staging_.images * images.image_stride};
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

  /// One type serves images that are read and images that are written.
  static Images<T> dense(std::span<const T> values, Index channel, Size2 size, Index channels) {
    return Images<T>::dense(const_cast<T*>(at(values, channel)), size.height, size.width, channels);
  }

  [[gnu::noinline]] Images<T> inputs(std::span<const T> values, Index group, Index first) const {
    return dense(values, group * group_.in_channels, problem_.image, problem_.in_channels)
        .from(first);
  }

  [[gnu::noinline]] Images<T> results(std::span<const T> values, Index group, Index first) const {
    return dense(values, group * group_.out_channels, result_size_, problem_.out_channels)
        .from(first);
  }

  Winners<T> winners(const Buffers<B>& buffers, Index group, Index first) const {
    const std::optional<Window>& pool = problem_.epilogue.max_pool;
    if (!pool) return {};
    return Winners<T>::in(buffers.saved, *pool)
        .from(first * result_size_.area() * problem_.out_channels + group * group_.out_channels);
  }

  Context<T>& context_;
  ConvProblem problem_;
  GroupBundle<T> bundle_;
  std::vector<Wide<T>> bias_sums_;
  Index groups_ = 1;  // as the algorithm sees them
  ConvGroup group_;
  Size2 result_size_;
  Index images_per_sample_ = 1;
  Index images_ = 0;
  AlgorithmChoice<T> choice_;
  ConvAlgorithm<T>* algorithm_ = nullptr;
  Staging staging_;
};

}  // namespace dlpar::detail::cpu
