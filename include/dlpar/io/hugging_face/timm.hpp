// The folder of one of timm's models, whose config.json says how it takes photos.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <dlpar/core/compiled.hpp>
#include <dlpar/data/transforms/image_transform.hpp>

namespace dlpar::io {

struct TimmModel {
  std::filesystem::path weights;
  std::string architecture;  ///< Such as "resnet18".
  ImageTransform transform;  ///< The one with which timm evaluates it.
};

/// From such a folder, or from the `model.safetensors` in one; and else nothing. A positive `side`
/// takes the place of the model's own size.
DLPAR_INLINE std::optional<TimmModel> find_timm_model(const std::filesystem::path& path,
                                                      Index side = 0);

}  // namespace dlpar::io

#ifndef DLPAR_COMPILED
#include <dlpar/io/hugging_face/timm_impl.hpp>
#endif
