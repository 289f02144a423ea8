// Resizes an image, along its rows and then along its columns. When it shrinks, the filter
// widens by the same factor, which is the antialiasing. Each pass rounds to pixels, as Pillow's do,
// since pretrained networks have seen its pixels.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include <dlpar/data/transforms/image_transform.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar::detail {

template <class P>
concept Pixel = std::same_as<P, std::uint8_t> || std::same_as<P, std::uint16_t>;

template <Pixel P>
inline constexpr P brightest = std::numeric_limits<P>::max();

/// Has room for a weighted sum of such pixels.
template <Pixel P>
using PixelSum = std::conditional_t<sizeof(P) == 1, int, std::int64_t>;

/// The weights of some `outputs` of one axis, when its length goes `from` one `to` another.
class AxisFilter {
 public:
  static constexpr int fraction_bits = 22;

  AxisFilter(Interpolation kind, Index from, Index to, Range outputs) {
    const double step = static_cast<double>(from) / static_cast<double>(to);
    const double stretch = std::max(step, 1.0);
    const double reach = (kind == Interpolation::bicubic ? 2 : 1) * stretch;
    std::vector<double> exact;
    for (Index output = outputs.begin; output < outputs.end; ++output) {
      const double centre = (static_cast<double>(output) + 0.5) * step;
      const Range inputs =
          overlap({std::llround(centre - reach), std::llround(centre + reach)}, {0, from});
      exact.clear();
      double total = 0;
      for (Index input = inputs.begin; input < inputs.end; ++input) {
        const double distance = std::abs(static_cast<double>(input) + 0.5 - centre) / stretch;
        total += exact.emplace_back(kernel(kind, distance));
      }
      taps_.push_back({inputs, std::ssize(weights_)});
      for (const double weight : exact) {
        weights_.push_back(static_cast<int>(std::lround(weight / total * (1 << fraction_bits))));
      }
    }
  }

  Index size() const { return std::ssize(taps_); }
  Range inputs(Index output) const { return taps_[output].inputs; }
  Range all_inputs() const { return {taps_.front().inputs.begin, taps_.back().inputs.end}; }
  std::span<const int> weights(Index output) const {
    return std::span(weights_).subspan(taps_[output].first_weight, inputs(output).size());
  }

  template <Pixel P>
  static P to_pixel(PixelSum<P> sum) {
    const PixelSum<P> rounded = (sum + (1 << (fraction_bits - 1))) >> fraction_bits;
    return static_cast<P>(std::clamp<PixelSum<P>>(rounded, 0, brightest<P>));
  }

 private:
  struct Taps {
    Range inputs;
    Index first_weight;
  };

  /// A triangle, or the Catmull-Rom spline.
  static double kernel(Interpolation kind, double x) {
    if (kind == Interpolation::bilinear) return std::max(1 - x, 0.0);
    if (x < 1) return 1 + x * x * (1.5 * x - 2.5);
    return x < 2 ? -0.5 * (x - 1) * (x - 2) * (x - 2) : 0;
  }

  std::vector<Taps> taps_;
  std::vector<int> weights_;
};

/// All channels go together, so that they share the loads of the weights.
template <int Channels, Pixel P>
Tensor<P> resample_rows(const TensorView<const P>& image, const AxisFilter& filter) {
  const Index rows = image.shape()[1];
  const Index columns = filter.size();
  const Index next_channel = image.stride(0);
  const Index next_column = image.stride(2);
  Tensor<P> result({Channels, rows, columns});
  P* const out = result.data();
  for (Index row = 0; row < rows; ++row) {
    const P* const in = &image(0, row, 0);
    for (Index column = 0; column < columns; ++column) {
      std::array<PixelSum<P>, 3> sums{};
      Index at = filter.inputs(column).begin * next_column;
      for (const PixelSum<P> weight : filter.weights(column)) {
        sums[0] += weight * in[at];
        if constexpr (Channels == 3) {
          sums[1] += weight * in[at + next_channel];
          sums[2] += weight * in[at + 2 * next_channel];
        }
        at += next_column;
      }
      for (Index channel = 0; channel < Channels; ++channel) {
        out[(channel * rows + row) * columns + column] = AxisFilter::to_pixel<P>(sums[channel]);
      }
    }
  }
  return result;
}

/// `image` is [1 or 3, height, width]. Only the outputs that the filters name are computed.
template <Pixel P>
Tensor<P> resample(const TensorView<const P>& image, const AxisFilter& down,
                   const AxisFilter& across) {
  const Index channels = image.shape()[0];
  const Index columns = across.size();
  const Range rows = down.all_inputs();
  const Tensor<P> narrow = channels == 3 ? resample_rows<3>(image.slice(1, rows), across)
                                         : resample_rows<1>(image.slice(1, rows), across);
  Tensor<P> result({channels, down.size(), columns});
  std::vector<PixelSum<P>> sums;
  for (Index channel = 0; channel < channels; ++channel) {
    for (Index row = 0; row < down.size(); ++row) {
      sums.assign(columns, 0);
      const P* in = &narrow(channel, down.inputs(row).begin - rows.begin, 0);
      for (const PixelSum<P> weight : down.weights(row)) {
        for (PixelSum<P>& sum : sums) sum += weight * *in++;
      }
      std::transform(sums.begin(), sums.end(), &result(channel, row, 0), AxisFilter::to_pixel<P>);
    }
  }
  return result;
}

}  // namespace dlpar::detail
