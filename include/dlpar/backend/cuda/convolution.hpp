// A convolution's products, by Winograd, cuDNN or im2col, and one kernel for all that follows them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <dlpar/backend/cuda/im2col.hpp>
#include <dlpar/backend/cuda/pooling.hpp>
#include <dlpar/backend/cuda/winograd.hpp>

namespace dlpar::detail::gpu {

template <class B>
class Convolution {
  using T = typename B::Scalar;

 public:
  Convolution(B& backend, const ConvProblem& problem)
      : context_(backend.context()),
        problem_(problem),
        im2col_(context_, problem),
        winograd_(make_winograd(context_, problem)) {
    if (ConvLibrary* const cudnn = context_.cudnn())
      cudnn_ = cudnn->make(problem, sizeof(T), context_.options.tf32);
    if (problem.epilogue.max_pool)
      pool_.emplace(*problem.epilogue.max_pool, problem.output(), problem.out_channels);
  }

  Needs prepare(Index samples, Mode mode) {
    samples_ = samples;
    if (samples == 0) return {};
    choose_algorithm();
    Carver<T> carver;
    carve_forward(carver);
    const Index forward = carver.used();
    carve_aligned_gradient(carver);
    return {.saved = pool_ && mode == Mode::training
                         ? Winners<T>::room_for(pool_->outputs(samples).size(), window_of_pool())
                         : 0,
            .forward_scratch = forward,
            .backward_scratch = carver.used(),
            .reads_output = problem_.epilogue.relu && !pool_};
  }

  void forward(const Buffers<B>& buffers, const Weights<B>& weights) {
    if (samples_ == 0) return;
    select(context_.stream.device());
    Carver<T> carver(buffers.scratch);
    const auto [work, unpooled] = carve_forward(carver);
    algorithm_->forward(buffers.input.data(), weights.weight.data(),
                        (pool_ ? unpooled : buffers.output).data(), work.data());

    const Activation<T> activation{weights.bias, problem_.epilogue.relu};
    if (pool_) {
      context_.stream.for_each_cell(
          pool_->outputs(samples_),
          MaxPool<T>{*pool_, unpooled, buffers.output, winners(buffers), activation});
    } else if (activation.does_anything()) {
      context_.stream.for_each_cell({1, pixels(), problem_.out_channels},
                                    Activate<T>{buffers.output, activation});
    }
  }

  void backward(const Buffers<B>& buffers, const Weights<B>& weights) {
    Stream& stream = context_.stream;
    const DeviceSpan<T> dw = weights.weight_gradient;
    if (samples_ == 0) {
      stream.zero(weights.bias_gradient.data(), weights.bias_gradient.size() * sizeof(T));
      return stream.zero(dw.data(), dw.size() * sizeof(T));
    }
    select(stream.device());
    Carver<T> carver(buffers.scratch);
    const auto [work, unpooled] = carve_forward(carver);
    const DeviceSpan<T> aligned = carve_aligned_gradient(carver);
    const DeviceSpan<T> dy = pool_ ? unpooled : buffers.output_gradient;
    if (pool_) {
      undo_pooling(buffers, dy, weights.bias_gradient);
    } else {
      undo_activation<T>(context_, {1, pixels(), problem_.out_channels},
                         problem_.epilogue.relu ? buffers.output : DeviceSpan<T>(), dy,
                         weights.bias_gradient);
    }

    if (!buffers.input_gradient.empty())
      algorithm_->input_gradient(dy.data(), weights.weight.data(), buffers.input_gradient.data(),
                                 work.data());
    if (dw.empty()) return;
    // A gradient lies anywhere in its bucket.
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(dw.data()) % 16 == 0;
    algorithm_->weight_gradient(buffers.input.data(), dy.data(), (is_aligned ? dw : aligned).data(),
                                work.data());
    if (!is_aligned) stream.copy(dw.data(), aligned.data(), std::ssize(dw));
  }

 private:
  using Parts = std::pair<DeviceSpan<T>, DeviceSpan<T>>;

  Index pixels() const { return samples_ * problem_.output().area(); }

  Window window_of_pool() const { return problem_.epilogue.max_pool.value_or(Window{}); }
  Winners<T> winners(const Buffers<B>& buffers) const {
    return Winners<T>::in(buffers.saved, window_of_pool());
  }

  void undo_pooling(const Buffers<B>& buffers, DeviceSpan<T> dy, DeviceSpan<T> bias_gradient) {
    context_.stream.for_each_cell(
        pool_->inputs(samples_),
        UndoMaxPool<T>{*pool_, winners(buffers), buffers.output_gradient, dy});
    if (bias_gradient.empty()) return;
    context_.reducer.sum_columns({1, samples_ * pool_->outputs(1).rows, problem_.out_channels},
                                 IfNotCutOff<T>{winners(buffers), buffers.output_gradient},
                                 bias_gradient);
  }

  void choose_algorithm() {
    select(context_.stream.device());
    const auto takes = [&](ConvAlgorithm* candidate) {
      const std::optional<Index> bytes = candidate ? candidate->prepare(samples_) : std::nullopt;
      algorithm_ = candidate;
      work_size_ = ceil_div(bytes.value_or(0), sizeof(T));
      return bytes.has_value();
    };
    const bool wants_winograd = context_.options.convolution == CudaConvolution::prefer_winograd;
    if ((wants_winograd && takes(winograd_.get())) || takes(cudnn_.get())) return;
    if (context_.options.convolution == CudaConvolution::cudnn) {
      throw DeviceError(text("cuDNN has no deterministic algorithm for weights of ",
                             problem_.weight_shape(), " on ", samples_, " samples"));
    }
    takes(&im2col_);
  }

  /// The algorithm's memory, and the maps before pooling. The backward pass needs both too.
  Parts carve_forward(Carver<T>& carver) const {
    return {carver.take(work_size_), carver.take(pool_ ? pixels() * problem_.out_channels : 0)};
  }

  DeviceSpan<T> carve_aligned_gradient(Carver<T>& carver) const {
    return carver.take(problem_.weight_shape().elements());
  }

  Context<T>& context_;
  ConvProblem problem_;
  std::optional<Sliding> pool_;
  Im2col<T> im2col_;
  std::unique_ptr<ConvAlgorithm> winograd_;
  std::unique_ptr<ConvAlgorithm> cudnn_;
  ConvAlgorithm* algorithm_ = nullptr;
  Index work_size_ = 0;
  Index samples_ = 0;
};

}  // namespace dlpar::detail::gpu
