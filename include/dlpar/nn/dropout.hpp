#pragma once

#include <dlpar/nn/layer.hpp>
#include <dlpar/nn/stage.hpp>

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
    draw_mask(pass);
    apply_mask(pass.saved, pass.input, pass.output);
  }

  void backward(const Pass<B>& pass) override {
    apply_mask(pass.saved, pass.output_gradient, pass.input_gradient);
  }

 private:
  /// Each draw is keyed by the element's logical index in the whole batch.
  void draw_mask(const Pass<B>& pass) {
    const Index size = sample_.elements();
    const Index run = size / sample_[0];  // of elements, for each place on the first axis
    const Index pixels = sample_.rank() == 3 ? run : 1;
    backend_.for_each(
        std::ssize(pass.saved),
        [mask = pass.saved, random = pass.random, places = pass.places, size, pixels,
         first = held_.begin * run, width = held_.size() * run, channels = held_.size(),
         p = static_cast<float>(p_), scale = static_cast<T>(p_ < 1 ? 1 / (1 - p_) : 0)](Index i) {
          Index element = i % width;
          if (pixels > 1) element = element % channels * pixels + element / channels;
          const bool kept = random.uniform(places[i / width] * size + first + element) >= p;
          mask[i] = scale * static_cast<T>(kept);
        });
  }

  void apply_mask(ConstValues<B> mask, ConstValues<B> from, Values<B> to) {
    backend_.for_each(std::ssize(to), [=](Index i) { to[i] = from[i] * mask[i]; });
  }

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

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::DropoutStage<B>>(setup, p);
  }
};

}  // namespace dlpar
