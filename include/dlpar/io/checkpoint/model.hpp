// A model's file is one of weights whose metadata has the `ModelInfo`. Any file of weights loads as
// a model that has none.
#pragma once

#include <filesystem>

#include <dlpar/io/checkpoint/weights.hpp>
#include <dlpar/serve/model.hpp>

namespace dlpar {
namespace detail {

void save_model(const TrainerCore& trainer, const std::filesystem::path& path,
                const ModelInfo& info);
ModelCore load_model(const Graph& graph, const std::filesystem::path& path,
                     const BackendMaker& backend, const io::Renaming& rename);

}  // namespace detail

namespace io {

/// Collective, like `save_weights`. The file also records how the model was trained.
template <detail::SavableBackend B, class Target>
void save_model(const Trainer<B, Target>& trainer, const std::filesystem::path& path,
                const ModelInfo& info = {}) {
  detail::save_model(trainer.core(), path, info);
}

/// Without the weights: to learn, say, for how many classes the network must be built.
ModelInfo read_model_info(const std::filesystem::path& path);

/// `options` are those of each caller's back end.
template <Backend B, LayerOrBlock... Parts>
Model<B> load_model(const Sequential<Parts...>& network, const std::filesystem::path& path,
                    const typename B::Options& options = {}, const Renaming& rename = {}) {
  return Model<B>(detail::load_model(
      detail::GraphBuilder<B>(network), path,
      [options] { return detail::make_backend<B>(options, 0); }, rename));
}

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/checkpoint/model_impl.hpp>
#endif
