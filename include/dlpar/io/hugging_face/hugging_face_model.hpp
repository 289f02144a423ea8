// GPT-2, Llama and ViT in the folders of Hugging Face's `transformers`.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <dlpar/data/token.hpp>
#include <dlpar/io/checkpoint/model.hpp>
#include <dlpar/io/hugging_face/any_transformer.hpp>

namespace dlpar {
namespace detail {

struct ModelFolder;
}  // namespace detail

namespace io {

/// What a folder says beside its weights. Copies share that.
class HuggingFaceModel {
 public:
  using Network = Sequential<Named<detail::AnyTransformer>>;

  /// A setting that dlpar does not honour is refused by its name.
  explicit HuggingFaceModel(const std::filesystem::path& folder);
  /// These have no weights. They are for training from scratch, and saving.
  explicit HuggingFaceModel(const models::Gpt2& model);
  explicit HuggingFaceModel(const models::Llama& model);
  HuggingFaceModel(const models::Vit& model, const ImageTransform& transform);

  bool takes_images() const;
  Index width() const;  ///< The features of a token.

  // Of GPT-2 and Llama.
  Network language_model(Index context) const;
  Index positions() const;  ///< The longest context that it was made for.
  const std::vector<Token>& end_tokens() const;
  /// The same, to be saved with a tokenizer whose tokens are the 256 bytes.
  HuggingFaceModel with_byte_tokenizer() const;

  // Of ViT.
  Network image_classifier() const;
  const std::vector<std::string>& class_names() const;
  ImageTransform image_transform() const;
  /// The same for other classes. Unless they are its own, the last layer's weights are not loaded.
  HuggingFaceModel with_classes(const std::vector<std::string>& names) const;

  // For the library.
  const detail::ModelFolder& folder() const { return *folder_; }

 private:
  explicit HuggingFaceModel(detail::ModelFolder folder);

  std::shared_ptr<const detail::ModelFolder> folder_;
};

}  // namespace io

namespace detail {
DLPAR_INLINE io::LoadReport load_folder(TrainerCore& trainer, const ModelFolder& source);
DLPAR_INLINE ModelCore load_folder(const Graph& graph, const ModelFolder& source,
                                   const BackendMaker& backend);
DLPAR_INLINE void require_room_for_folder(const TrainerCore& trainer, const ModelFolder& model,
                                          const std::filesystem::path& path);
DLPAR_INLINE void save_folder(const TrainerCore& trainer, const ModelFolder& model,
                              const std::filesystem::path& path);
}  // namespace detail

namespace io {

/// Collective; each worker reads its own rows. The trainer's network is one that `source` has made.
template <Backend B, class Target>
LoadReport load_weights(Trainer<B, Target>& trainer, const HuggingFaceModel& source) {
  return detail::load_folder(trainer.core(), source.folder());
}

/// For serving. `options` are those of each caller's back end.
template <Backend B>
Model<B> load_model(const HuggingFaceModel::Network& network, const HuggingFaceModel& source,
                    const typename B::Options& options = {}) {
  return Model<B>(detail::load_folder(detail::GraphBuilder<B>(network), source.folder(),
                                      [options] { return detail::make_backend<B>(options, 0); }));
}

/// Collective: makes the folder, and throws now if the model could not be saved there later.
template <Backend B, class Target>
void require_writable(const Trainer<B, Target>& trainer, const HuggingFaceModel& model,
                      const std::filesystem::path& folder) {
  detail::require_room_for_folder(trainer.core(), model.folder(), folder);
}

/// Collective; rank 0 writes the trainer's weights, with the model's settings and tokenizer.
template <detail::SavableBackend B, class Target>
void save_pretrained(const Trainer<B, Target>& trainer, const HuggingFaceModel& model,
                     const std::filesystem::path& folder) {
  detail::save_folder(trainer.core(), model.folder(), folder);
}

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/hugging_face/hugging_face_model_impl.hpp>
#endif
