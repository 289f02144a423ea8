// How a photo becomes a network's input: it is laid on a background, made grey or RGB, resized,
// cropped to its centre, scaled from 0 to 1 and normalised. Sizes are rounded as torchvision rounds
// them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <dlpar/core/compiled.hpp>
#include <dlpar/data/transforms/augmentation.hpp>
#include <dlpar/data/transforms/normalisation.hpp>

namespace dlpar {

enum class Interpolation : std::uint8_t { bilinear, bicubic };

enum class Resize : std::uint8_t {
  shorter_side,  ///< Keeps the proportions.
  stretch,       ///< Sets both sides.
  none,
};

namespace detail {

DLPAR_INLINE void require_colour(const PerChannel& colour);

}  // namespace detail

struct ImageTransform {
  static constexpr Index max_side = 16384;

  Index channels = 3;  ///< 1 or 3
  Index height = 224;  ///< Of the output. Where the resized photo is smaller, black is added.
  Index width = 224;
  Resize resize = Resize::shorter_side;
  /// The length of the shorter side, or of both sides, before the crop. 0 is just enough to cover
  /// the output.
  Index resize_to = 0;
  Interpolation interpolation = Interpolation::bilinear;
  PerChannel mean = 0;  ///< Of pixels from 0 to 1
  PerChannel deviation = 1;
  /// What shows through a file's transparent pixels, from 0 to 1. With none, alpha is ignored.
  std::optional<PerChannel> background = PerChannel{1};
  Index bits = 16;  ///< 16 keeps the depth of a file that has it, and 8 rounds it to bytes.

  /// The centre 224 of 256, in proportion to `side`, and ImageNet's means and deviations.
  static constexpr ImageTransform imagenet(Index side = 224) {
    return {.height = side,
            .width = side,
            .resize_to = (side * 256 + 112) / 224,
            .mean = {0.485, 0.456, 0.406},
            .deviation = {0.229, 0.224, 0.225}};
  }

  constexpr Shape output_shape() const { return {channels, height, width}; }
  constexpr Normalisation normalisation() const { return {mean, deviation}; }
  constexpr bool operator==(const ImageTransform&) const = default;

  void validate() const;

  /// Model files keep this text, so its keys and their meanings never change. A key that is added
  /// must be written only when it differs from what its absence means.
  std::string to_string() const;

  static ImageTransform parse(std::string_view text);
};

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/data/transforms/image_transform_impl.hpp>
#endif
