#pragma once

#include <string>

#include <dlpar/comm/launch.hpp>
#include <dlpar/core/watchdog.hpp>
#include <dlpar/io/checkpoint/completed_info.hpp>
#include <dlpar/io/checkpoint/model.hpp>
#include <dlpar/io/checkpoint/weight_files.hpp>
#include <dlpar/train/run_state.hpp>

namespace dlpar {
namespace detail {

inline void check_image_transform(const std::filesystem::path& path, const ModelInfo& info,
                                  const Shape& input) {
  if (info.image_transform && info.image_transform->output_shape() != input)
    reject_file(path, "photos become ", info.image_transform->output_shape(),
                ", but the network takes ", input);
}

DLPAR_INLINE void save_model(const TrainerCore& trainer, const std::filesystem::path& path,
                             const ModelInfo& info) {
  const TrainerDescription& description = trainer.description();
  ModelInfo whole;
  fail_together<FileError>(trainer.group(), [&] {
    check_image_transform(path, info, trainer.graph().input_shape());
    whole = completed(path, info, trainer.names(), trainer.graph().output_shape());
  });
  Metadata metadata;
  fail_together<Error>(trainer.group(),
                       [&] { metadata = to_metadata(whole, description.network); });
  put_description(metadata, "objective", description.objective);
  put_description(metadata, "fit.settings", description.optimizer);
  if (const auto fit = trainer.state().fit)
    put_description(metadata, "fit.data", fit->description.data);
  write_weights(trainer, path, metadata);
}

DLPAR_INLINE ModelCore load_model(const Graph& graph, const std::filesystem::path& path,
                                  const BackendMaker& backend, const io::Renaming& rename) {
  const io::Safetensors file(path, rename);
  const ModelInfo info = model_info_of(file);
  check_image_transform(path, info, graph.input_shape());
  const auto fill = [&](ParameterStore& store) {
    std::vector<StoredTensor> tensors = stored_tensors(store.list());
    match_weights(file, tensors, false);
    require_same_network(file, describe_network(graph.layers()));
    run_or_exit("the disk", with_grace(default_deadline), [&] {
      verify_alone(file);
      read_own_rows(file, store, tensors);
    });
  };
  return {graph, info, backend, fill};
}

}  // namespace detail

DLPAR_INLINE ModelInfo io::read_model_info(const std::filesystem::path& path) {
  return detail::model_info_of(Safetensors(path));
}

}  // namespace dlpar
