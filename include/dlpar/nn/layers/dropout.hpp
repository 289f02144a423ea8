#pragma once

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
class DropoutStage final : public Stage<B> {
  using T = typename B::Scalar;

 public:
  DropoutStage(const StageSetup<B>& setup, double p)
      : backend_(setup.backend), sample_(setup.input), held_(setup.outputs), p_(p) {}

  Needs prepare(const Workload& workload) override {
    const bool training = workload.mode == Mode::training;
    return {.saved =
                training ? workload.samples * held_.size() * sample_.without_first().elements() : 0,
            .reads_input = false,
            .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    if (pass.workload.mode == Mode::inference) {
      return backend_.copy_rows(1, std::ssize(pass.output), pass.input, 0, pass.output, 0);
    }
    const Index run =
        sample_.elements() / sample_[0];  // of elements, for each place on the first axis
    backend_.for_each(std::ssize(pass.saved),
                      Draw{.mask = pass.saved,
                           .places = pass.places,
                           .random = pass.random,
                           .size = sample_.elements(),
                           .own = {held_.begin * run, held_.end * run},
                           .channels = held_.size(),
                           .pixels = sample_.rank() == 3 ? run : 1,
                           .p = static_cast<float>(p_),
                           .scale = static_cast<T>(p_ < 1 ? 1 / (1 - p_) : 0)});
    backend_.for_each(std::ssize(pass.output), Apply{pass.saved, pass.input, pass.output});
  }

  void backward(const Pass<B>& pass) override {
    backend_.for_each(std::ssize(pass.input_gradient),
                      Apply{pass.saved, pass.output_gradient, pass.input_gradient});
  }

  /// Each draw is keyed by the element's logical index in the whole batch.
  struct Draw {
    Values<B> mask;
    typename B::template Span<const Index> places;
    Random random;
    Index size;  ///< Of a whole sample.
    Range own;   ///< This worker's elements of it.
    Index channels;
    Index pixels;
    float p;
    T scale;

    DLPAR_HOST_DEVICE void operator()(Index i) const {
      Index element = i % own.size();
      if (pixels > 1) element = element % channels * pixels + element / channels;
      const bool kept = random.uniform(places[i / own.size()] * size + own.begin + element) >= p;
      mask[i] = scale * static_cast<T>(kept);
    }
  };

  struct Apply {
    ConstValues<B> mask;
    ConstValues<B> from;
    Values<B> to;
    DLPAR_HOST_DEVICE void operator()(Index i) const { to[i] = from[i] * mask[i]; }
  };

 private:
  B& backend_;
  Shape sample_;
  Range held_;
  double p_;
};

}  // namespace detail

/// In training, zeroes each element with probability `p` and divides the rest by 1 - p.
struct Dropout {
  static constexpr std::string_view name = "Dropout";
  static constexpr Divisible divisible = Divisible::channelwise;

  double p = 0.5;

  constexpr Shape output_shape(const Shape& input) const {
    if (!(p >= 0 && p <= 1)) throw ShapeError("p must be from 0 to 1");
    return input;
  }

  static constexpr Index flops(const Shape& input) { return input.elements(); }

  static constexpr bool acts_only_in_training = true;
  std::string training_settings() const { return detail::list_settings({{"p", p}}); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::DropoutStage<B>>(setup, p);
  }
};

}  // namespace dlpar
