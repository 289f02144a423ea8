// A `ModelInfo` and descriptions as the strings of a file's metadata.
#pragma once

#include <string>
#include <string_view>

#include <dlpar/core/description.hpp>
#include <dlpar/io/formats/safetensors.hpp>
#include <dlpar/serve/model_info.hpp>
#include <dlpar/train/trainer_description.hpp>

namespace dlpar::detail {

inline constexpr std::string_view note_prefix = "dlpar.note.";

inline constexpr Index model_version = 2;

inline void put_description(Metadata& metadata, const char* part, const Description& description) {
  for (const Fact& fact : description.facts())
    metadata[text("dlpar.", part, '.', fact.key)] = fact.value;
}

inline Description description_in(const Metadata& metadata, const char* part) {
  const std::string prefix = text("dlpar.", part, '.');
  Description description;
  for (auto at = metadata.lower_bound(prefix);
       at != metadata.end() && at->first.starts_with(prefix); ++at)
    description.add(at->first.substr(prefix.size()), at->second);
  return description;
}

inline Metadata to_metadata(const ModelInfo& info, const Description& network) {
  Metadata metadata{{"dlpar.model", text(model_version)}};
  put_description(metadata, "network", network);
  if (info.table_transform) metadata["dlpar.table_transform"] = info.table_transform->to_string();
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
  version_of(file, "dlpar.model", "model", model_version);
  for (std::string key = "dlpar.class.0"; metadata.contains(key);
       key = text("dlpar.class.", info.class_names.size()))
    info.class_names.push_back(metadata.at(key));
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(note_prefix)) info.notes[key.substr(note_prefix.size())] = value;
    try {
      if (key == "dlpar.table_transform") info.table_transform = TableTransform::parse(value);
      if (key == "dlpar.image_transform") info.image_transform = ImageTransform::parse(value);
    } catch (const Error& error) {
      reject_file(file.file().path(), error.what());
    }
  }
  return info;
}

/// Layers may be added at the end, such as a `Sigmoid` for serving. A file that does not describe
/// its network, such as one of PyTorch's, fits any.
inline void require_same_network(const io::Safetensors& file, const Description& network,
                                 const char* advice = "") {
  std::vector<Difference> differences =
      network.differences_from(description_in(file.metadata(), "network"));
  std::erase_if(differences, [](const Difference& one) { return !one.before; });
  if (differences.empty()) return;
  reject_file(file.file().path(), "is of another network: ", summary_of(differences), advice);
}

}  // namespace dlpar::detail
