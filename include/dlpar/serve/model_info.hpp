#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/data/table_transform.hpp>
#include <dlpar/data/transforms/image_transform.hpp>

namespace dlpar {

/// What a model's file keeps beside the weights.
struct ModelInfo {
  std::vector<std::string> class_names = {};  ///< None, or one for each class.
  std::optional<ImageTransform> image_transform = std::nullopt;
  std::map<std::string, std::string> notes = {};  ///< Yours: other preprocessing, or a version.
  std::optional<TableTransform> table_transform = std::nullopt;

  bool operator==(const ModelInfo&) const = default;
};

}  // namespace dlpar
