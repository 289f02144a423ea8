#pragma once

#include <cmath>

#include <dlpar/io/folder.hpp>
#include <dlpar/io/hugging_face/side_files.hpp>
#include <dlpar/io/hugging_face/timm.hpp>

namespace dlpar {
namespace detail {

/// As `timm.data.create_transform` reads it.
inline ImageTransform timm_transform(const JsonPlace& settings, Index side) {
  const std::vector<JsonPlace> sizes = settings.at("input_size").items();
  if (sizes.size() != 3 || sizes[1].as<Index>() != sizes[2].as<Index>())
    settings.at("input_size").reject("must be the channels and two equal sides");
  if (side <= 0) side = sizes[1].as<Index>();
  const auto share = settings.at("crop_pct").as<double>();
  if (share < 0.01 || share > 100) settings.at("crop_pct").reject("must be from 0.01 to 100");
  ImageTransform transform{
      .channels = sizes[0].as<Index>(),
      .height = side,
      .width = side,
      .resize_to = static_cast<Index>(std::floor(static_cast<double>(side) / share)),
      .mean = per_channel_at(settings.at("mean")),
      .deviation = per_channel_at(settings.at("std"))};
  const auto is_second = [&](const char* key, const char* first, const char* second) {
    const std::optional<JsonPlace> choice = setting_of(settings, key);
    const std::string word = choice ? choice->as<std::string>() : first;
    if (word != first && word != second)
      refuse_choice(settings.at(key), text(first, " and ", second));
    return word == second;
  };
  if (!is_second("interpolation", "bicubic", "bilinear"))
    transform.interpolation = Interpolation::bicubic;
  if (is_second("crop_mode", "center", "squash")) transform.resize = Resize::stretch;
  transform.validate();
  return transform;
}

}  // namespace detail

DLPAR_INLINE std::optional<io::TimmModel> io::find_timm_model(const std::filesystem::path& path,
                                                              Index side) {
  const std::filesystem::path folder =
      path.filename() == "model.safetensors" ? path.parent_path() : path;
  if (path.empty() || !detail::has_file(folder, "config.json")) return std::nullopt;
  std::optional<TimmModel> model;
  detail::read_json(folder / "config.json", [&](const detail::JsonPlace& top) {
    if (const std::optional<detail::JsonPlace> settings = detail::setting_of(top, "pretrained_cfg"))
      model = {folder / "model.safetensors", top.at("architecture").as<std::string>(),
               detail::timm_transform(*settings, side)};
  });
  return model;
}

}  // namespace dlpar
