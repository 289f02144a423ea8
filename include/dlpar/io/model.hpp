// A model's file is one of weights whose metadata has the `ModelInfo`. Any file of weights loads as
// a model that has none.
#pragma once

#include <filesystem>
#include <string>

#include <dlpar/io/model_metadata.hpp>
#include <dlpar/io/weights.hpp>
#include <dlpar/train/model.hpp>

namespace dlpar {
namespace detail {

inline void check_model_info(const std::filesystem::path& path, const ModelInfo& info,
                             const Shape& input, const Shape& output) {
  if (!info.class_names.empty() && std::ssize(info.class_names) != output.elements())
    reject_file(path, info.class_names.size(), " class names do not fit outputs of ", output);
  if (info.image_transform && info.image_transform->output_shape() != input)
    reject_file(path, "photos become ", info.image_transform->output_shape(),
                ", but the network takes ", input);
}

}  // namespace detail

namespace io {

/// Collective, like `save_weights`.
template <Backend B, class Target>
void save_model(const Trainer<B, Target>& trainer, const std::filesystem::path& path,
                const ModelInfo& info) {
  detail::Metadata metadata;
  detail::fail_together<Error>(trainer.group(), [&] { metadata = detail::to_metadata(info); });
  detail::fail_together<FileError>(trainer.group(), [&] {
    detail::check_model_info(path, info, trainer.input_shape(), trainer.output_shape());
  });
  const Parameters<B> parameters = trainer.parameters();
  detail::write_together(trainer.group(), path, parameters,
                         detail::stored_tensors(parameters.list()), metadata);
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
  detail::check_model_info(path, info, network.input_shape(), network.output_shape());
  const auto fill = [&](Parameters<B> parameters) {
    detail::load_weights(parameters.group(), parameters, file, false);
  };
  return Model<B>(network, info, fill, options);
}

}  // namespace io
}  // namespace dlpar
