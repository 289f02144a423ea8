// How a photo becomes a network's input: it is laid on a background, made grey or RGB, resized,
// cropped to its centre, scaled from 0 to 1 and normalised. Sizes are rounded as torchvision rounds
// them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/data/transforms/augmentation.hpp>
#include <dlpar/data/transforms/normalisation.hpp>
#include <dlpar/data/transforms/resample.hpp>
#include <dlpar/data/transforms/settings_text.hpp>

namespace dlpar {

enum class Resize : std::uint8_t {
  shorter_side,  ///< Keeps the proportions.
  stretch,       ///< Sets both sides.
  none,
};

namespace detail {

inline void require_colour(const PerChannel& colour) {
  for (Index channel = 0; channel < 3; ++channel) {
    if (!is_finite(colour[channel]) || colour[channel] < 0 || colour[channel] > 1)
      throw Error(text("a background must be from 0 to 1, not ", colour[channel]));
  }
}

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

  void validate() const {
    using detail::text;
    if (channels != 1 && channels != 3) {
      throw Error(text("ImageTransform: channels must be 1 or 3, not ", channels));
    }
    if (std::min(height, width) < 1 || std::max(height, width) > max_side) {
      throw Error(text("ImageTransform: the height and width must be from 1 to ", max_side,
                       ", not ", height, " and ", width));
    }
    const Index most = resize == Resize::none ? 0 : max_side;
    if (resize_to < 0 || resize_to > most) {
      throw Error(text("ImageTransform: resize_to must be from 0 to ", most, ", not ", resize_to));
    }
    normalisation().validate(channels);
    if (background) detail::require_colour(*background);
    if (bits != 8 && bits != 16)
      throw Error(text("ImageTransform: bits must be 8 or 16, not ", bits));
  }

  /// Model files keep this text, so its keys and their meanings never change. A key that is added
  /// must be written only when it differs from what its absence means.
  std::string to_string() const {
    validate();
    return detail::text(
        "channels=", channels, " height=", height, " width=", width,
        " resize=", resize_names[static_cast<int>(resize)], " resize_to=", resize_to,
        " interpolation=", interpolation_names[static_cast<int>(interpolation)],
        " mean=", to_text(mean), " deviation=", to_text(deviation),
        background ? " background=" + to_text(*background) : "", bits == 16 ? " bits=16" : "");
  }

  static ImageTransform parse(std::string_view text) {
    detail::SettingsText settings("ImageTransform", text);
    ImageTransform transform;
    transform.channels = settings.take_integer("channels");
    transform.height = settings.take_integer("height");
    transform.width = settings.take_integer("width");
    transform.resize = static_cast<Resize>(settings.take_choice("resize", resize_names));
    transform.resize_to = settings.take_integer("resize_to");
    transform.interpolation =
        static_cast<Interpolation>(settings.take_choice("interpolation", interpolation_names));
    transform.mean = take_per_channel(settings, "mean");
    transform.deviation = take_per_channel(settings, "deviation");
    transform.background.reset();
    if (settings.has("background")) transform.background = take_per_channel(settings, "background");
    transform.bits = settings.has("bits") ? settings.take_integer("bits") : 8;
    settings.require_all_taken();
    transform.validate();
    return transform;
  }

 private:
  static constexpr std::array<std::string_view, 3> resize_names{"shorter_side", "stretch", "none"};
  static constexpr std::array<std::string_view, 2> interpolation_names{"bilinear", "bicubic"};

  static std::string to_text(const PerChannel& values) {
    using detail::exact_text;
    if (values.uniform()) return exact_text(values[0]);
    return exact_text(values[0]) + ',' + exact_text(values[1]) + ',' + exact_text(values[2]);
  }

  static PerChannel take_per_channel(detail::SettingsText& settings, std::string_view key) {
    const std::vector<double> values = settings.take_reals(key);
    if (values.size() == 1) return values[0];
    if (values.size() != 3) settings.reject(key, "needs 1 number or 3");
    return {values[0], values[1], values[2]};
  }
};

}  // namespace dlpar
