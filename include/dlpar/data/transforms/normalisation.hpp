#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <span>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/shape.hpp>

namespace dlpar {

/// One number for all channels, or one each for red, green and blue.
class PerChannel {
 public:
  constexpr PerChannel(double all) : values_{all, all, all} {}
  constexpr PerChannel(double red, double green, double blue) : values_{red, green, blue} {}

  constexpr bool uniform() const { return values_[0] == values_[1] && values_[1] == values_[2]; }
  constexpr double operator[](Index channel) const { return values_[channel < 3 ? channel : 0]; }
  constexpr bool operator==(const PerChannel&) const = default;

 private:
  std::array<double, 3> values_;
};

/// x becomes (x - mean) / deviation.
struct Normalisation {
  PerChannel mean = 0;
  PerChannel deviation = 1;

  void validate(Index channels) const {
    if (channels != 3 && !(mean.uniform() && deviation.uniform())) {
      throw Error(detail::text("a mean or deviation for each of 3 channels does not fit images of ",
                               channels));
    }
    for (Index channel = 0; channel < 3; ++channel) {
      if (!detail::is_finite(mean[channel])) throw Error("a mean must be finite");
      if (!detail::is_finite(deviation[channel]) || deviation[channel] <= 0) {
        throw Error(detail::text("a standard deviation must be above 0, not ", deviation[channel]));
      }
    }
  }

  /// In place, on `channels` planes.
  template <std::floating_point Scalar>
  void apply(std::span<Scalar> image, Index channels) const {
    if (image.empty() || (mean == 0 && deviation == 1)) return;
    const Index plane = std::ssize(image) / channels;
    for (Index channel = 0; channel < channels; ++channel) {
      const auto centre = static_cast<Scalar>(mean[channel]);
      const auto scale = static_cast<Scalar>(1 / deviation[channel]);
      for (Scalar& x : image.subspan(channel * plane, plane)) x = (x - centre) * scale;
    }
  }
};

}  // namespace dlpar
