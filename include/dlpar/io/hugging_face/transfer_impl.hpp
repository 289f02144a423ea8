// Between a folder and a trainer or a model.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <dlpar/comm/launch.hpp>
#include <dlpar/io/checkpoint/weight_files.hpp>
#include <dlpar/io/hugging_face/folder_weights.hpp>
#include <dlpar/io/hugging_face/hugging_face_model.hpp>
#include <dlpar/io/hugging_face/side_files.hpp>
#include <dlpar/io/hugging_face/write_config.hpp>
#include <dlpar/train/trainer_description.hpp>

namespace dlpar::detail {

/// Or its weights would be given a meaning that they do not have.
inline void require_network_of(const ModelFolder& model, const Graph& graph) {
  const GraphBuilder<void> own(io::HuggingFaceModel::Network{
      Input::channels_first(graph.input_shape()), Named{"", model.transformer}});
  const std::vector<Difference> differences =
      describe_network(graph.layers()).differences_from(describe_network(own.layers()));
  const auto is_same = [](const Graph::Parameter& a, const Graph::Parameter& b) {
    return a.name == b.name && a.spec.shape == b.spec.shape;
  };
  if (differences.empty() &&
      std::equal(own.parameters().begin(), own.parameters().end(), graph.parameters().begin(),
                 graph.parameters().end(), is_same))
    return;
  throw Error("the network is not one that this HuggingFaceModel has made: " +
              (differences.empty() ? "its parameters have other names or shapes"
                                   : summary_of(differences)));
}

DLPAR_INLINE io::LoadReport load_folder(TrainerCore& trainer, const ModelFolder& source) {
  trainer.worker().require_own_weights("load_weights");
  Group& group = trainer.group();
  ParameterStore& store = trainer.worker().store();
  require_network_of(source, trainer.graph());
  std::optional<FolderWeights> weights;
  Digest digest;
  work_patiently<FileError>(group,
                            [&] { digest = weights.emplace(source, store.list()).digest(); });
  require_agreement(group, "loading",
                    {{"the weights in the folder", digest},
                     {"the number of files", std::ssize(weights->files())}});
  for (const io::Safetensors& file : weights->files()) verify_together(group, file);
  trainer.worker().settle();
  work_patiently<FileError>(group, [&] { weights->read_into(store); });
  trainer.note_loaded({source.has_new_head ? Names{} : source.classes, std::nullopt, true},
                      digest.words());
  return weights->report();
}

DLPAR_INLINE ModelCore load_folder(const Graph& graph, const ModelFolder& source,
                                   const BackendMaker& backend) {
  require_network_of(source, graph);
  if (source.has_new_head)
    throw Error("the folder has no weights for these classes; train them first");
  const auto fill = [&](ParameterStore& store) {
    run_or_exit("the disk", with_grace(default_deadline), [&] {
      const FolderWeights weights(source, store.list());
      for (const io::Safetensors& file : weights.files()) verify_alone(file);
      weights.read_into(store);
    });
  };
  return {graph, {.class_names = source.classes}, backend, fill};
}

DLPAR_INLINE void require_room_for_folder(const TrainerCore& trainer, const ModelFolder& model,
                                          const std::filesystem::path& path) {
  require_network_of(model, trainer.graph());
  const Names& learnt = trainer.class_names();
  if (!model.classes.empty() && !learnt.empty() && learnt != model.classes)
    throw Error(
        "the trainer has learnt other classes than the model's; save it with "
        "model.with_classes(trainer.class_names())");
  work_patiently<FileError>(trainer.group(), [&] {
    if (trainer.group().rank() > 0) return;
    std::error_code error;
    std::filesystem::create_directories(path, error);
    if (error) reject_file(path, "cannot make the folder: ", error.message());
    for (const char* const name : side_file_names) {
      if (model.side_files.contains(name)) {
        io::require_writable(path / name);
      } else if (!model.side_files.empty() && has_file(path, name)) {
        reject_file(path / name,
                    "is another model's, and would be taken for this one's; choose another folder, "
                    "or delete it");
      }
    }
    io::require_writable(path / "config.json");
  });
  require_room_to_save(trainer, path / weights_file);
}

/// Collective.
inline void append_transposed(const AnyParameters& parameters, NumberType scalar,
                              const FileTensor& tensor, AppendValues append) {
  const Index inputs = tensor.shape[0];
  const HostValues all(tensor.shape.elements(), scalar);
  Index first = 0;
  for (const ParameterInfo& part : tensor.parts) {
    const HostValues rows = gather_rows(parameters, scalar, {part}, {0, part.shape[0]});
    visit_reals(rows.values, [&]<class T>(std::span<T> from) {
      const std::span<T> to = all.values.as<T>();
      for (Index i = 0; i < std::ssize(from); ++i)
        to[i % inputs * tensor.shape[1] + first + i / inputs] = from[i];
    });
    first += part.shape[0];
  }
  append(all.values);
}

DLPAR_INLINE void save_folder(const TrainerCore& trainer, const ModelFolder& model,
                              const std::filesystem::path& path) {
  require_room_for_folder(trainer, model, path);
  const AnyParameters parameters(trainer.worker());
  const NumberType scalar = trainer.worker().store().scalar();
  const std::vector<FileTensor> tensors = TensorNames(model.transformer).of(parameters.list());
  TensorShapes shapes;
  shapes.reserve(tensors.size());
  for (const FileTensor& tensor : tensors) shapes.emplace_back(tensor.name, tensor.shape);
  const auto produce = [&](std::size_t t, AppendValues append) {
    if (tensors[t].is_transposed) return append_transposed(parameters, scalar, tensors[t], append);
    for (const ParameterInfo& part : tensors[t].parts)
      append_tensor(parameters, scalar, {part}, append);
  };
  // The weights first, since they are what may fail.
  write_together(path / weights_file, trainer.group(), scalar, shapes, produce, {},
                 {.steps = trainer.steps()});
  work_patiently<FileError>(trainer.group(), [&] {
    if (trainer.group().rank() > 0) return;
    io::save_text(path / "config.json", config_text(model, scalar));
    for (const auto& [name, content] : model.side_files) io::save_text(path / name, content);
  });
}

}  // namespace dlpar::detail
