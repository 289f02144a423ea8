// The files beside a model's settings and weights: its tokenizer, and how it takes photos.
#pragma once

#include <array>
#include <map>
#include <string>

#include <dlpar/io/hugging_face/read_config.hpp>

namespace dlpar::detail {

inline constexpr const char* preprocessor_file = "preprocessor_config.json";
inline constexpr std::array side_file_names{
    "tokenizer.json",          "tokenizer_config.json", "vocab.json",      "merges.txt",
    "special_tokens_map.json", "added_tokens.json",     "tokenizer.model", "chat_template.jinja",
    "generation_config.json",  preprocessor_file};

inline std::map<std::string, std::string> read_side_files(const std::filesystem::path& folder) {
  std::map<std::string, std::string> files;
  for (const char* const name : side_file_names) {
    if (!has_file(folder, name)) continue;
    require_at_most(folder / name, 64);
    const InputFile file(folder / name);
    std::string& content = files[name] = std::string(file.size(), '\0');
    file.read(0, std::as_writable_bytes(std::span(content)));
  }
  return files;
}

/// Byte-level BPE without any merges. It spells what is not printable as letters from U+0100 on.
inline void add_byte_tokenizer(std::map<std::string, std::string>& files) {
  nlohmann::json vocabulary;
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool is_printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    const int letter = is_printable ? byte : spare++;
    const std::string two{static_cast<char>(0xC0 | letter >> 6),
                          static_cast<char>(0x80 | (letter & 63))};
    vocabulary[letter < 128 ? std::string(1, static_cast<char>(letter)) : two] = byte;
  }
  const nlohmann::json bytes{{"type", "ByteLevel"},
                             {"add_prefix_space", false},
                             {"trim_offsets", false},
                             {"use_regex", false}};
  const nlohmann::json model{
      {"type", "BPE"}, {"vocab", vocabulary}, {"merges", nlohmann::json::array()}};
  files = {{"tokenizer.json", nlohmann::json{{"version", "1.0"},
                                             {"added_tokens", nlohmann::json::array()},
                                             {"pre_tokenizer", bytes},
                                             {"decoder", bytes},
                                             {"model", model}}
                                  .dump()},
           {"tokenizer_config.json", R"({"tokenizer_class": "PreTrainedTokenizerFast"})"}};
}

inline PerChannel per_channel_at(const JsonPlace& place) {
  if (!place.is_list()) return place.as<double>();
  const std::vector<JsonPlace> all = place.items();
  if (all.size() == 1) return all[0].as<double>();
  if (all.size() != 3) place.reject("must be one number or three");
  return {all[0].as<double>(), all[1].as<double>(), all[2].as<double>()};
}

/// Of `ViTImageProcessor`.
inline ImageTransform plain_transform(const Shape& image) {
  return {.channels = image[0],
          .height = image[1],
          .width = image[2],
          .resize = Resize::stretch,
          .mean = 0.5,
          .deviation = 0.5};
}

inline constexpr int pillow_bilinear = 2;
inline constexpr int pillow_bicubic = 3;

inline ImageTransform read_preprocessor(const JsonPlace& top, const Shape& image) {
  for (const char* const key : {"image_processor_type", "feature_extractor_type"}) {
    const std::optional<JsonPlace> type = setting_of(top, key);
    if (type && !type->as<std::string>().starts_with("ViT"))
      refuse_choice(*type, "only ViTImageProcessor");
  }
  refuse_unless(top, "do_resize", true);
  refuse_unless(top, "do_rescale", true);
  refuse_unless(top, "rescale_factor", 1.0 / 255);
  refuse_flag(top, "do_center_crop");
  refuse_flag(top, "do_pad");
  ImageTransform transform = plain_transform(image);
  if (const std::optional<JsonPlace> size = setting_of(top, "size")) {
    const Size2 sides = size->is_number() || size->is_list()
                            ? sides_at(*size)
                            : Size2{size->at("height").as<Index>(), size->at("width").as<Index>()};
    if (sides != Size2{image[1], image[2]}) size->reject("must be the image_size of config.json");
  }
  if (const std::optional<JsonPlace> filter = setting_of(top, "resample");
      filter && filter->value() != pillow_bilinear) {
    if (filter->value() != pillow_bicubic) filter->reject("is not supported unless it is 2 or 3");
    transform.interpolation = Interpolation::bicubic;
  }
  if (const auto mean = setting_of(top, "image_mean")) transform.mean = per_channel_at(*mean);
  if (const auto deviation = setting_of(top, "image_std"))
    transform.deviation = per_channel_at(*deviation);
  if (!flag_of(top, "do_normalize", true)) {
    transform.mean = 0;
    transform.deviation = 1;
  }
  transform.validate();
  return transform;
}

inline std::string preprocessor_text(const ImageTransform& transform) {
  transform.validate();
  if (transform.resize != Resize::stretch || transform.resize_to != 0)
    throw Error(
        "ViT's photos are stretched and not cropped, so their transform needs Resize::stretch and "
        "no resize_to");
  nlohmann::json settings{
      {"image_processor_type", "ViTImageProcessor"},
      {"size", {{"height", transform.height}, {"width", transform.width}}},
      {"resample",
       transform.interpolation == Interpolation::bicubic ? pillow_bicubic : pillow_bilinear}};
  for (Index channel = 0; channel < transform.channels; ++channel) {
    settings["image_mean"].push_back(transform.mean[channel]);
    settings["image_std"].push_back(transform.deviation[channel]);
  }
  return settings.dump(2) + '\n';
}

}  // namespace dlpar::detail
