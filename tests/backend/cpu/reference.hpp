// The definitions, as plain loops in double, on channels-last images.
#pragma once

#include <limits>

#include <dlpar/backend/operations.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar::test {

using Exact = Tensor<double>;

/// Calls `visit(y, x, input y, input x, tap y, tap x)` for every tap that lies inside the image.
template <class Visit>
void for_each_tap(const detail::Window& window, Size2 image, Visit visit) {
  const Size2 output = window.output(image);
  for (Index pixel = 0; pixel < output.area(); ++pixel) {
    for (Index tap = 0; tap < window.kernel.area(); ++tap) {
      const Index y = pixel / output.width;
      const Index x = pixel % output.width;
      const Index i = tap / window.kernel.width;
      const Index j = tap % window.kernel.width;
      const Index v = y * window.stride.height + i * window.dilation.height - window.padding.height;
      const Index u = x * window.stride.width + j * window.dilation.width - window.padding.width;
      if (v >= 0 && v < image.height && u >= 0 && u < image.width) visit(y, x, v, u, i, j);
    }
  }
}

/// Calls `visit(output index, input index, weight index)` for every product of a convolution.
template <class Visit>
void for_each_product(const detail::ConvProblem& p, Index samples, Visit visit) {
  const Size2 output = p.output();
  const Size2 kernel = p.window.kernel;
  const Index inputs = p.in_channels / p.groups;
  const Index outputs = p.out_channels / p.groups;
  for (Index n = 0; n < samples; ++n) {
    for_each_tap(p.window, p.image, [&](Index y, Index x, Index v, Index u, Index i, Index j) {
      const Index to = ((n * output.height + y) * output.width + x) * p.out_channels;
      const Index from = ((n * p.image.height + v) * p.image.width + u) * p.in_channels;
      for (Index k = 0; k < p.out_channels; ++k) {
        const Index first = from + k / outputs * inputs;
        for (Index c = 0; c < inputs; ++c) {
          visit(to + k, first + c, ((k * inputs + c) * kernel.height + i) * kernel.width + j);
        }
      }
    });
  }
}

struct Pooled {
  Exact output;
  Exact input_gradient;
};

inline Pooled reference_pool(const detail::PoolProblem& p, const Exact& input,
                             const Exact& gradient) {
  Pooled result{Exact(gradient.shape()), Exact(input.shape())};
  const auto area = static_cast<double>(p.window.kernel.area());
  for (Index plane = 0; plane < input.shape()[0] * p.channels; ++plane) {
    const Index n = plane / p.channels;
    const Index c = plane % p.channels;
    Tensor<Index> winners({gradient.shape()[1], gradient.shape()[2]});  // 0 for none yet
    for_each_tap(p.window, p.image, [&](Index y, Index x, Index v, Index u, Index, Index) {
      double& output = result.output(n, y, x, c);
      if (p.kind == detail::PoolProblem::Kind::average) {
        output += input(n, v, u, c) / area;
        result.input_gradient(n, v, u, c) += gradient(n, y, x, c) / area;
      } else if (winners(y, x) == 0 || input(n, v, u, c) > output) {
        output = input(n, v, u, c);
        winners(y, x) = 1 + v * p.image.width + u;
      }
    });
    for (Index i = 0; i < winners.size() && p.kind == detail::PoolProblem::Kind::max; ++i) {
      const Index winner = winners.data()[i] - 1;
      result.input_gradient(n, winner / p.image.width, winner % p.image.width, c) +=
          gradient(n, i / winners.shape()[1], i % winners.shape()[1], c);
    }
  }
  return result;
}

}  // namespace dlpar::test
