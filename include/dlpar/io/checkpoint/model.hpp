// A model's file is one of weights whose metadata has the `ModelInfo`. Any file of weights loads as
// a model that has none.
#pragma once

#include <filesystem>
#include <string>

#include <dlpar/io/checkpoint/model_metadata.hpp>
#include <dlpar/io/checkpoint/weights.hpp>
#include <dlpar/serve/model.hpp>

namespace dlpar {
namespace detail {

inline void check_image_transform(const std::filesystem::path& path, const ModelInfo& info,
                                  const Shape& input) {
  if (info.image_transform && info.image_transform->output_shape() != input)
    reject_file(path, "photos become ", info.image_transform->output_shape(),
                ", but the network takes ", input);
}

/// What is `given`, and else what the trainer has learnt. Classes may be renamed, but not moved.
inline ModelInfo completed(const std::filesystem::path& path, ModelInfo given,
                           const LearntNames& learnt, const Shape& output) {
  const Names& names = given.class_names;
  if (!names.empty() && std::ssize(names) != output.elements())
    reject_file(path, names.size(), " class names do not fit outputs of ", output);
  const std::vector<Index> numbers = class_numbers(learnt.classes, names, -1);
  for (Index i = 0; i < std::ssize(numbers); ++i) {
    // Labels that are numbers name nothing, and may get any names.
    if (numbers[i] < 0 || numbers[i] == i || names[i] == text(numbers[i])) continue;
    reject_file(path, "the class \"", names[i], "\" was learnt as output ", numbers[i], ", not ",
                i);
  }
  if (names.empty()) given.class_names = learnt.classes;
  if (given.table_transform && learnt.columns && *given.table_transform != *learnt.columns)
    reject_file(path, "the table transform is not the one that the network was trained with");
  if (!given.table_transform) given.table_transform = learnt.columns;
  return given;
}

}  // namespace detail

namespace io {

/// Collective, like `save_weights`. The file also records how the model was trained.
template <Backend B, class Target>
void save_model(const Trainer<B, Target>& trainer, const std::filesystem::path& path,
                const ModelInfo& info = {}) {
  const detail::TrainerDescription& description = trainer.description();
  ModelInfo whole;
  detail::fail_together<FileError>(trainer.group(), [&] {
    detail::check_image_transform(path, info, trainer.input_shape());
    whole = detail::completed(path, info, trainer.names(), trainer.output_shape());
  });
  detail::Metadata metadata;
  detail::fail_together<Error>(trainer.group(),
                               [&] { metadata = detail::to_metadata(whole, description.network); });
  detail::put_description(metadata, "objective", description.objective);
  detail::put_description(metadata, "fit.settings", description.optimizer);
  if (const auto fit = trainer.state().fit)
    detail::put_description(metadata, "fit.data", fit->description.data);
  detail::write_weights(trainer, path, metadata);
}

/// Without the weights: to learn, say, for how many classes the network must be built.
inline ModelInfo read_model_info(const std::filesystem::path& path) {
  return detail::model_info_of(Safetensors(path));
}

template <Backend B, LayerOrBlock... Parts>
Model<B> load_model(const Sequential<Parts...>& network, const std::filesystem::path& path,
                    const typename B::Options& options = {}) {
  const Safetensors file(path);
  const ModelInfo info = detail::model_info_of(file);
  detail::check_image_transform(path, info, network.input_shape());
  const auto fill = [&](Parameters<B> parameters, const detail::Description& layers) {
    detail::load_weights(parameters, layers, file, false);
  };
  return Model<B>(network, info, fill, options);
}

}  // namespace io
}  // namespace dlpar
