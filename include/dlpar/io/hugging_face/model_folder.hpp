#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <dlpar/data/token.hpp>
#include <dlpar/data/transforms/image_transform.hpp>
#include <dlpar/io/folder.hpp>
#include <dlpar/io/hugging_face/any_transformer.hpp>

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

}  // namespace dlpar::detail
