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
#include <dlpar/runtime/worker.hpp>
#include <dlpar/train/trainer_core.hpp>

namespace dlpar::detail {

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
                 stored_tensors(store.list()), metadata, {.steps = trainer.steps()});
}

/// Collective.
inline io::Safetensors open_together(Group& group, const std::filesystem::path& path) {
  std::optional<io::Safetensors> file;
  work_patiently<FileError>(group, [&] { file.emplace(path); });
  require_agreement(group, "loading", {{"the size of the file", file->file().size()}});
  return std::move(*file);
}

}  // namespace dlpar::detail
