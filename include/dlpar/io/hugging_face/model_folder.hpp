#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <dlpar/io/hugging_face/hugging_face_model.hpp>

namespace dlpar::detail {

struct ModelFolder {
  AnyTransformer transformer;
  std::filesystem::path path = {};                   ///< Empty if it has no weights.
  nlohmann::json config = nlohmann::json::object();  ///< With the keys that dlpar does not read.
  std::map<std::string, std::string> side_files =
      {};  ///< The tokenizer's and others, to be saved again.
  std::vector<Token> end_tokens = {};
  // Of ViT.
  Shape image = {};
  std::vector<std::string> classes = {};
  bool has_new_head = false;
  std::optional<ImageTransform> transform = std::nullopt;  ///< If it was given, and is in no file.
};

inline bool has_file(const std::filesystem::path& folder, const std::string& name) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(folder / name, ignored));
}

}  // namespace dlpar::detail
