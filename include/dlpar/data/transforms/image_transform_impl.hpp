#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/data/transforms/image_transform.hpp>
#include <dlpar/data/transforms/settings_text.hpp>

namespace dlpar {

namespace detail {

inline constexpr std::array<std::string_view, 3> resize_names{"shorter_side", "stretch", "none"};
inline constexpr std::array<std::string_view, 2> interpolation_names{"bilinear", "bicubic"};

inline std::string per_channel_text(const PerChannel& values) {
  if (values.uniform()) return exact_text(values[0]);
  return exact_text(values[0]) + ',' + exact_text(values[1]) + ',' + exact_text(values[2]);
}

inline PerChannel take_per_channel(SettingsText& settings, std::string_view key) {
  const std::vector<double> values = settings.take_reals(key);
  if (values.size() == 1) return values[0];
  if (values.size() != 3) settings.reject(key, "needs 1 number or 3");
  return {values[0], values[1], values[2]};
}

DLPAR_INLINE void require_colour(const PerChannel& colour) {
  for (Index channel = 0; channel < 3; ++channel) {
    if (!is_finite(colour[channel]) || colour[channel] < 0 || colour[channel] > 1)
      throw Error(text("a background must be from 0 to 1, not ", colour[channel]));
  }
}

}  // namespace detail

DLPAR_INLINE void ImageTransform::validate() const {
  using detail::text;
  if (channels != 1 && channels != 3) {
    throw Error(text("ImageTransform: channels must be 1 or 3, not ", channels));
  }
  if (std::min(height, width) < 1 || std::max(height, width) > max_side) {
    throw Error(text("ImageTransform: the height and width must be from 1 to ", max_side, ", not ",
                     height, " and ", width));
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

DLPAR_INLINE std::string ImageTransform::to_string() const {
  validate();
  return detail::text(
      "channels=", channels, " height=", height, " width=", width,
      " resize=", detail::resize_names[static_cast<int>(resize)], " resize_to=", resize_to,
      " interpolation=", detail::interpolation_names[static_cast<int>(interpolation)],
      " mean=", detail::per_channel_text(mean), " deviation=", detail::per_channel_text(deviation),
      background ? " background=" + detail::per_channel_text(*background) : "",
      bits == 16 ? " bits=16" : "");
}

DLPAR_INLINE ImageTransform ImageTransform::parse(std::string_view text) {
  detail::SettingsText settings("ImageTransform", text);
  ImageTransform transform;
  transform.channels = settings.take_integer("channels");
  transform.height = settings.take_integer("height");
  transform.width = settings.take_integer("width");
  transform.resize = static_cast<Resize>(settings.take_choice("resize", detail::resize_names));
  transform.resize_to = settings.take_integer("resize_to");
  transform.interpolation = static_cast<Interpolation>(
      settings.take_choice("interpolation", detail::interpolation_names));
  transform.mean = detail::take_per_channel(settings, "mean");
  transform.deviation = detail::take_per_channel(settings, "deviation");
  transform.background.reset();
  if (settings.has("background"))
    transform.background = detail::take_per_channel(settings, "background");
  transform.bits = settings.has("bits") ? settings.take_integer("bits") : 8;
  settings.require_all_taken();
  transform.validate();
  return transform;
}

}  // namespace dlpar
