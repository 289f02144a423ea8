// A `ModelInfo` as the strings of a file's metadata.
#pragma once

#include <string>
#include <string_view>

#include <dlpar/io/safetensors.hpp>
#include <dlpar/train/model_info.hpp>

namespace dlpar::detail {

inline constexpr std::string_view note_prefix = "dlpar.note.";

inline Metadata to_metadata(const ModelInfo& info) {
  Metadata metadata{{"dlpar.model", "1"}};
  for (std::size_t i = 0; i < info.class_names.size(); ++i)
    metadata[text("dlpar.class.", i)] = info.class_names[i];
  if (info.image_transform) metadata["dlpar.image_transform"] = info.image_transform->to_string();
  for (const auto& note : info.notes)
    metadata[text(note_prefix, as_utf8(note.first))] = note.second;
  return metadata;
}

inline ModelInfo model_info_of(const io::Safetensors& file) {
  const Metadata& metadata = file.metadata();
  ModelInfo info;
  if (!metadata.contains("dlpar.model")) return info;
  require_version(file, "dlpar.model", "model");
  for (std::string key = "dlpar.class.0"; metadata.contains(key);
       key = text("dlpar.class.", info.class_names.size()))
    info.class_names.push_back(metadata.at(key));
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(note_prefix)) info.notes[key.substr(note_prefix.size())] = value;
    if (key != "dlpar.image_transform") continue;
    try {
      info.image_transform = ImageTransform::parse(value);
    } catch (const Error& error) {
      reject_file(file.file().path(), error.what());
    }
  }
  return info;
}

}  // namespace dlpar::detail
