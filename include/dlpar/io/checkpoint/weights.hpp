// A trainer's weights as a safetensors file that PyTorch's `load_state_dict` takes, and back.
// The file does not depend on the plan.
#pragma once

#include <filesystem>
#include <ostream>
#include <set>
#include <string>
#include <vector>

#include <dlpar/io/checkpoint/model_metadata.hpp>
#include <dlpar/io/checkpoint/shared_file.hpp>
#include <dlpar/train/trainer.hpp>

namespace dlpar {
namespace io {

struct LoadOptions {
  /// Takes the tensors that fit, as for fine-tuning. Otherwise all must, and so must the layers.
  bool partial = false;
};

/// Names of tensors.
struct LoadReport {
  std::vector<std::string> loaded = {};
  std::vector<std::string> missing = {};      ///< From the file.
  std::vector<std::string> other_shape = {};  ///< These and the missing keep their values.
  std::vector<std::string> unused = {};       ///< The network has none of that name.

  /// "loaded 100 tensors; of another shape: fc.weight, fc.bias"
  friend std::ostream& operator<<(std::ostream& out, const LoadReport& report) {
    const auto list = [&](const char* heading, const std::vector<std::string>& names) {
      for (std::size_t i = 0; i < names.size(); ++i)
        out << (i == 0 ? heading : ", ") << printable(names[i]);
    };
    out << "loaded " << report.loaded.size() << " tensors";
    list("; not in the file: ", report.missing);
    list("; of another shape: ", report.other_shape);
    list("; not in the network: ", report.unused);
    return out;
  }
};

}  // namespace io

namespace detail {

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

struct LoadedWeights {
  io::LoadReport report;
  ModelInfo info;  ///< Empty unless the file is of this very network.
  Digest digest;
};

/// Collective.
template <Backend B>
LoadedWeights load_weights(Parameters<B> parameters, const Description& network,
                           const io::Safetensors& file, bool partial, const char* advice = "") {
  Group& group = parameters.group();
  std::vector<StoredTensor> tensors = stored_tensors(parameters.list());
  LoadedWeights loaded;
  work_patiently<FileError>(group, [&] {
    const io::LoadReport& report = loaded.report = match_weights(file, tensors, partial);
    if (!partial) require_same_network(file, network, advice);
    if (report.missing.empty() && report.other_shape.empty() && report.unused.empty())
      loaded.info = model_info_of(file);
    loaded.digest = digest_tensors(file, tensors);
  });
  require_agreement(group, "loading", {{"the weights in the file", loaded.digest}});
  verify_together(group, file);
  parameters.settle();
  work_patiently<FileError>(group, [&] { read_own_rows(file, parameters, tensors); });
  return loaded;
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
template <Backend B, class Target>
void write_weights(const Trainer<B, Target>& trainer, const std::filesystem::path& path,
                   const Metadata& metadata) {
  Group& group = trainer.group();
  work_patiently<FileError>(group, [&] {
    if (group.rank() == 0) require_no_checkpoint(path);
  });
  const Parameters<B> parameters = trainer.parameters();
  write_together(group, path, parameters, stored_tensors(parameters.list()), metadata,
                 {.steps = trainer.steps()});
}

/// Collective.
inline io::Safetensors open_together(Group& group, const std::filesystem::path& path) {
  std::optional<io::Safetensors> file;
  work_patiently<FileError>(group, [&] { file.emplace(path); });
  require_agreement(group, "loading", {{"the size of the file", file->file().size()}});
  return std::move(*file);
}

}  // namespace detail

namespace io {

/// Collective; rank 0 writes. On failure every worker throws, and an old file is kept. So it is if
/// a weight is not finite: that is a `DivergenceError`.
template <Backend B, class Target>
void save_weights(const Trainer<B, Target>& trainer, const std::filesystem::path& path) {
  detail::write_weights(
      trainer, path,
      detail::to_metadata(detail::info_of(trainer.names()), trainer.description().network));
}

/// Collective: throws now if the trainer's weights could not be saved to `path` later.
template <Backend B, class Target>
void require_writable(const Trainer<B, Target>& trainer, const std::filesystem::path& path) {
  const auto tensors = detail::stored_tensors(trainer.parameters().list());
  detail::work_patiently<FileError>(trainer.group(), [&] {
    if (trainer.group().rank() > 0) return;
    detail::require_no_checkpoint(path);
    require_writable(path, detail::bytes_of(tensors, sizeof(typename B::Scalar)));
  });
}

/// Collective; each worker reads its own rows. It takes the file of a model or a checkpoint too.
/// If the file does not fit, every worker throws and nothing changes. The optimizer's state is
/// kept.
template <Backend B, class Target>
LoadReport load_weights(Trainer<B, Target>& trainer, const std::filesystem::path& path,
                        const LoadOptions& options = {}) {
  const auto [report, info, digest] =
      detail::load_weights(trainer.parameters(), trainer.description().network,
                           detail::open_together(trainer.group(), path), options.partial,
                           "; to take its weights all the same, load it with .partial = true");
  trainer.note_loaded({info.class_names, info.table_transform, true}, digest.words());
  return report;
}

}  // namespace io
}  // namespace dlpar
