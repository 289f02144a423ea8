// y = x / s^beta, where s = k + alpha / size * (sum of x^2 over `size` neighbouring channels).
#pragma once

#include <cmath>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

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

  std::string settings() const {
    return detail::list_settings({{"size", size}, {"alpha", alpha}, {"beta", beta}, {"k", k}});
  }

  void list_fields(detail::FieldsOf<LocalResponseNorm> field) {
    field("size", size)("alpha", alpha)("beta", beta)("k", k);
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
    const Formula formula = formula_from(layer_.size / 2);
    backend_.for_each(std::ssize(pass.saved),
                      Forward{formula, pass.input, pass.saved, pass.output});
  }

  void backward(const Pass<B>& pass) override {
    // The channels whose windows hold this one: the same window, mirrored.
    const Formula formula = formula_from((layer_.size - 1) / 2);
    const Index count = std::ssize(pass.saved);
    backend_.for_each(count, Pull{pass.output, pass.saved, pass.output_gradient, pass.scratch});
    backend_.for_each(count, Backward{formula, pass.input, pass.saved, pass.scratch,
                                      pass.output_gradient, pass.input_gradient});
  }

  struct Formula {
    Index channels;
    Index before;  ///< Channels of a window.
    Index after;
    T k;
    T weight;  ///< Of each square.
    T beta;

    DLPAR_HOST_DEVICE Range window(Index i) const {
      const Index channel = i % channels;
      return {i - std::min(before, channel), i + 1 + std::min(after, channels - 1 - channel)};
    }

    /// s^-beta. Two roots take a fraction of the time of a power.
    DLPAR_HOST_DEVICE T damping(T s) const {
      if (beta != T{0.75}) return std::pow(s, -beta);
      const T root = std::sqrt(s);
      return 1 / (root * std::sqrt(root));
    }
  };

  struct Forward {
    Formula f;
    ConstValues<B> x;
    Values<B> s;
    Values<B> y;
    DLPAR_HOST_DEVICE void operator()(Index i) const {
      const Range window = f.window(i);
      T squares = 0;
      for (Index j = window.begin; j < window.end; ++j) squares += x[j] * x[j];
      s[i] = f.k + f.weight * squares;
      y[i] = x[i] * f.damping(s[i]);
    }
  };

  struct Pull {
    ConstValues<B> y;
    ConstValues<B> s;
    ConstValues<B> dy;
    Values<B> pull;
    DLPAR_HOST_DEVICE void operator()(Index i) const { pull[i] = dy[i] * y[i] / s[i]; }
  };

  struct Backward {
    Formula f;
    ConstValues<B> x;
    ConstValues<B> s;
    ConstValues<B> pull;
    ConstValues<B> dy;
    Values<B> dx;
    DLPAR_HOST_DEVICE void operator()(Index i) const {
      const Range window = f.window(i);
      T pulls = 0;
      for (Index j = window.begin; j < window.end; ++j) pulls += pull[j];
      dx[i] = dy[i] * f.damping(s[i]) - 2 * f.weight * f.beta * x[i] * pulls;
    }
  };

 private:
  Formula formula_from(Index before) const {
    return {sample_[0],
            before,
            layer_.size - 1 - before,
            static_cast<T>(layer_.k),
            static_cast<T>(layer_.alpha / static_cast<double>(layer_.size)),
            static_cast<T>(layer_.beta)};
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
