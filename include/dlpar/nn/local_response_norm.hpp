// y = x / s^beta, where s = k + alpha / size * (sum of x^2 over `size` neighbouring channels).
#pragma once

#include <cmath>

#include <dlpar/nn/layer.hpp>
#include <dlpar/nn/stage.hpp>

namespace dlpar {

/// PyTorch's `LocalResponseNorm`, on images.
struct LocalResponseNorm {
  static constexpr std::string_view name = "LocalResponseNorm";

  Index size = 5;
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;

  constexpr Shape output_shape(const Shape& input) const {
    detail::image_size(input);
    if (size < 1) throw ShapeError("size must be positive");
    if (!(k > 0 && alpha >= 0 && beta >= 0)) {
      throw ShapeError("k must be positive, and alpha and beta must not be negative");
    }
    return input;
  }

  constexpr Index flops(const Shape& input) const {
    return input.elements() * (2 * std::min(size, input[0]) + 4);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const;
};

namespace detail {

template <Backend B>
class LocalResponseNormStage final : public Stage<B> {
  using T = typename B::Scalar;

 public:
  LocalResponseNormStage(const StageSetup<B>& setup, const LocalResponseNorm& layer)
      : backend_(setup.backend), sample_(setup.input), layer_(layer) {}

  Needs prepare(const Workload& workload) override {
    const Index elements = workload.samples * sample_.elements();
    return {.saved = elements, .backward_scratch = elements};
  }

  void forward(const Pass<B>& pass) override {
    const auto x = pass.input;
    const auto s = pass.saved;
    const auto k = static_cast<T>(layer_.k);
    const auto weight = static_cast<T>(layer_.alpha / static_cast<double>(layer_.size));
    for_each_window(
        pass, layer_.size / 2, [=](Index j) { return x[j] * x[j]; },
        [=, y = pass.output, damp = damping()](Index i, T squares) {
          s[i] = k + weight * squares;
          y[i] = x[i] * damp(s[i]);
        });
  }

  void backward(const Pass<B>& pass) override {
    const auto s = pass.saved;
    const auto dy = pass.output_gradient;
    const auto pull = pass.scratch;
    const auto weight =
        static_cast<T>(2 * layer_.alpha * layer_.beta / static_cast<double>(layer_.size));
    backend_.for_each(std::ssize(s),
                      [=, y = pass.output](Index i) { pull[i] = dy[i] * y[i] / s[i]; });
    // The channels whose windows hold this one: the same window, mirrored.
    for_each_window(
        pass, (layer_.size - 1) / 2, [=](Index j) { return pull[j]; },
        [=, x = pass.input, dx = pass.input_gradient, damp = damping()](Index i, T pulls) {
          dx[i] = dy[i] * damp(s[i]) - weight * x[i] * pulls;
        });
  }

 private:
  /// s^-beta. Two roots take a fraction of the time of a power.
  auto damping() const {
    return [beta = static_cast<T>(layer_.beta)](T s) {
      return beta == T{0.75} ? 1 / std::sqrt(s * std::sqrt(s)) : std::pow(s, -beta);
    };
  }

  /// Calls `use(i, sum of term over a window)`; the window starts `before` channels before i.
  template <class Term, class Use>
  void for_each_window(const Pass<B>& pass, Index before, const Term& term, const Use& use) {
    const Index channels = sample_[0];
    const Index after = layer_.size - 1 - before;
    backend_.for_each(std::ssize(pass.saved), [=](Index i) {
      const Index channel = i % channels;
      const Index last = i + std::min(after, channels - 1 - channel);
      T sum = 0;
      for (Index j = i - std::min(before, channel); j <= last; ++j) sum += term(j);
      use(i, sum);
    });
  }

  B& backend_;
  Shape sample_;
  LocalResponseNorm layer_;
};

}  // namespace detail

template <Backend B>
std::unique_ptr<Stage<B>> LocalResponseNorm::make_stage(const StageSetup<B>& setup) const {
  return std::make_unique<detail::LocalResponseNormStage<B>>(setup, *this);
}

}  // namespace dlpar
