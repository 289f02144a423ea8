#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/io/hugging_face/side_files.hpp>
#include <dlpar/io/hugging_face/transfer_impl.hpp>
#include <dlpar/io/hugging_face/write_config.hpp>

namespace dlpar {
namespace detail {

inline ModelFolder open_model_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored))
    reject_file(path,
                "is not a folder; a model must first be downloaded into one, with its config.json "
                "and safetensors");
  ModelFolder folder{{}, path};
  read_json(path / "config.json", [&](const JsonPlace& top) { read_config(top, folder); });
  if (has_file(path, "generation_config.json"))
    read_json(path / "generation_config.json",
              [&](const JsonPlace& top) { read_end_tokens(top, folder.end_tokens); });
  folder.side_files = read_side_files(path);
  return folder;
}

/// It is read back, so that what could not be saved is refused now.
inline ModelFolder folder_from(const nlohmann::json& config) {
  ModelFolder folder{};
  read_config(JsonPlace(config), folder);
  return folder;
}

inline ModelFolder folder_from(const models::Vit& model, const ImageTransform& transform) {
  ModelFolder folder = folder_from(config_of(model, transform.output_shape()));
  folder.side_files[preprocessor_file] = preprocessor_text(transform);
  folder.transform = transform;
  return folder;
}

inline void require_kind(const io::HuggingFaceModel& model, bool of_images) {
  if (model.takes_images() == of_images) return;
  const std::filesystem::path& path = model.folder().path;
  throw Error(text(path.empty() ? "this" : path.native(),
                   of_images ? " is a language model, not an image classifier"
                             : " is an image classifier, not a language model"));
}

}  // namespace detail

namespace io {

DLPAR_INLINE HuggingFaceModel::HuggingFaceModel(detail::ModelFolder folder)
    : folder_(std::make_shared<const detail::ModelFolder>(std::move(folder))) {}

DLPAR_INLINE HuggingFaceModel::HuggingFaceModel(const std::filesystem::path& folder)
    : HuggingFaceModel(detail::open_model_folder(folder)) {}

DLPAR_INLINE HuggingFaceModel::HuggingFaceModel(const models::Gpt2& model)
    : HuggingFaceModel(detail::folder_from(detail::config_of(model))) {}

DLPAR_INLINE HuggingFaceModel::HuggingFaceModel(const models::Llama& model)
    : HuggingFaceModel(detail::folder_from(detail::config_of(model))) {}

DLPAR_INLINE HuggingFaceModel::HuggingFaceModel(const models::Vit& model,
                                                const ImageTransform& transform)
    : HuggingFaceModel(detail::folder_from(model, transform)) {}

DLPAR_INLINE bool HuggingFaceModel::takes_images() const {
  return std::holds_alternative<models::Vit>(folder_->transformer.model);
}

DLPAR_INLINE Index HuggingFaceModel::width() const {
  return std::visit([](const auto& model) { return model.width; }, folder_->transformer.model);
}

DLPAR_INLINE Index HuggingFaceModel::positions() const {
  detail::require_kind(*this, false);
  const auto* const gpt2 = std::get_if<models::Gpt2>(&folder_->transformer.model);
  return gpt2 != nullptr ? gpt2->positions
                         : std::get<models::Llama>(folder_->transformer.model).positions;
}

DLPAR_INLINE HuggingFaceModel::Network HuggingFaceModel::language_model(Index context) const {
  detail::require_kind(*this, false);
  const bool has_limit = std::holds_alternative<models::Gpt2>(folder_->transformer.model);
  detail::require_count("this model's context", context, 1,
                        has_limit ? positions() : detail::largest_size);
  return Network{Input{context}, Named{"", folder_->transformer}};
}

DLPAR_INLINE const std::vector<Token>& HuggingFaceModel::end_tokens() const {
  return folder_->end_tokens;
}

DLPAR_INLINE HuggingFaceModel HuggingFaceModel::with_byte_tokenizer() const {
  detail::require_kind(*this, false);
  detail::ModelFolder changed = *folder_;
  detail::add_byte_tokenizer(changed.side_files);
  return HuggingFaceModel(std::move(changed));
}

DLPAR_INLINE HuggingFaceModel::Network HuggingFaceModel::image_classifier() const {
  detail::require_kind(*this, true);
  return Network{Input::channels_first(folder_->image), Named{"", folder_->transformer}};
}

DLPAR_INLINE const std::vector<std::string>& HuggingFaceModel::class_names() const {
  return folder_->classes;
}

DLPAR_INLINE ImageTransform HuggingFaceModel::image_transform() const {
  detail::require_kind(*this, true);
  ImageTransform transform = folder_->transform.value_or(detail::plain_transform(folder_->image));
  if (!folder_->transform && folder_->side_files.contains(detail::preprocessor_file)) {
    detail::read_json(folder_->path / detail::preprocessor_file, [&](const detail::JsonPlace& top) {
      transform = detail::read_preprocessor(top, folder_->image);
    });
  }
  return transform;
}

DLPAR_INLINE HuggingFaceModel
HuggingFaceModel::with_classes(const std::vector<std::string>& names) const {
  detail::require_kind(*this, true);
  if (names.empty()) throw Error("with_classes: there must be at least one");
  if (names == folder_->classes) return *this;
  detail::ModelFolder changed = *folder_;
  changed.classes = names;
  changed.has_new_head = true;
  std::get<models::Vit>(changed.transformer.model).classes = std::ssize(names);
  return HuggingFaceModel(std::move(changed));
}

}  // namespace io
}  // namespace dlpar
