// What the files of weights, models and checkpoints have in common.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include <dlpar/data/learnt_names.hpp>
#include <dlpar/io/checkpoint/load_report.hpp>
#include <dlpar/io/checkpoint/model_metadata.hpp>
#include <dlpar/io/checkpoint/shared_file.hpp>
#include <dlpar/io/network/write_network.hpp>
#include <dlpar/runtime/worker.hpp>
#include <dlpar/train/trainer_core.hpp>

namespace dlpar::detail {

/// Throws if the file has that tensor under a longer name, as after PyTorch's `DataParallel`.
inline void suggest_renaming(const io::Safetensors& file, const std::string& name) {
  for (const auto& entry : file.entries()) {
    const std::string& longer = entry.first;
    if (!longer.ends_with('.' + name) || longer.starts_with("dlpar.")) continue;
    const std::string prefix = longer.substr(0, longer.size() - name.size());
    if (!file.entries().begin()->first.starts_with(prefix) ||
        !file.entries().rbegin()->first.starts_with(prefix))
      continue;
    reject_file(file.file().path(), "has no tensor ", name, ", but ", longer,
                "; load it with .rename = {{\"", prefix, R"(", ""}})");
  }
}

/// Leaves in `wanted` those that the file has.
inline io::LoadReport match_weights(const io::Safetensors& file, std::vector<StoredTensor>& wanted,
                                    bool partial) {
  const std::filesystem::path& path = file.file().path();
  io::LoadReport report;
  std::set<std::string> known;
  std::erase_if(wanted, [&](const StoredTensor& tensor) {
    const auto& [name, shape] = std::tie(tensor.parameter.name, tensor.parameter.shape);
    known.insert(name);
    if (partial && !file.entries().contains(name)) return report.missing.push_back(name), true;
    if (!file.entries().contains(name)) suggest_renaming(file, name);
    const Shape& stored = file.real_entry(name).shape;
    if (stored != shape && !partial)
      reject_file(path, name, " is ", stored, ", but the network's is ", shape);
    (stored == shape ? report.loaded : report.other_shape).push_back(name);
    return stored != shape;
  });
  for (const auto& stored : file.entries()) {
    const std::string& name = stored.first;
    // PyTorch's count is only for a momentum that dlpar does not have.
    if (known.contains(name) || name.starts_with("dlpar.") || name.ends_with("num_batches_tracked"))
      continue;
    if (!partial) reject_file(path, "has a tensor ", name, " that the network does not have");
    report.unused.push_back(name);
  }
  if (partial && report.loaded.empty())
    reject_file(path, "has no tensor that fits the network: ", report);
  return report;
}

inline ModelInfo info_of(const LearntNames& names) {
  return {.class_names = names.classes, .table_transform = names.columns};
}

inline Metadata with_network(Metadata metadata, const Graph& graph) {
  if (const std::optional<std::string> network = network_text(graph))
    metadata[network_key] = *network;
  return metadata;
}

/// Weights alone cannot go on with a run.
inline void require_no_checkpoint(const std::filesystem::path& path) {
  try {
    if (checksum_of(io::Safetensors(path)) != Checksum::last) return;
  } catch (const FileError&) {
    return;  // There is no file, or one of another kind.
  }
  reject_file(
      path, "is a checkpoint, and its run would be lost; choose another name, or delete it first");
}

/// Collective.
inline void write_weights(const TrainerCore& trainer, const std::filesystem::path& path,
                          const Metadata& metadata) {
  work_patiently<FileError>(trainer.group(), [&] {
    if (trainer.group().rank() == 0) require_no_checkpoint(path);
  });
  const ParameterStore& store = trainer.worker().store();
  write_together(path, AnyParameters(trainer.worker()), store.scalar(),
                 stored_tensors(store.list()), with_network(metadata, trainer.graph()),
                 {.steps = trainer.steps()});
}

/// Collective.
inline io::Safetensors open_together(Group& group, const std::filesystem::path& path,
                                     const io::Renaming& rename = {}) {
  std::optional<io::Safetensors> file;
  work_patiently<FileError>(group, [&] { file.emplace(path, rename); });
  require_agreement(group, "loading", {{"the size of the file", file->file().size()}});
  return std::move(*file);
}

}  // namespace dlpar::detail
