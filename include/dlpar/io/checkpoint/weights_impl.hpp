#pragma once

#include <dlpar/io/checkpoint/weight_files.hpp>
#include <dlpar/io/checkpoint/weights.hpp>

namespace dlpar::detail {

DLPAR_INLINE void save_weights(const TrainerCore& trainer, const std::filesystem::path& path) {
  write_weights(trainer, path,
                to_metadata(info_of(trainer.names()), trainer.description().network));
}

DLPAR_INLINE void require_room_to_save(const TrainerCore& trainer,
                                       const std::filesystem::path& path) {
  const ParameterStore& store = trainer.worker().store();
  work_patiently<FileError>(trainer.group(), [&] {
    if (trainer.group().rank() > 0) return;
    require_no_checkpoint(path);
    io::require_writable(path, bytes_of(stored_tensors(store.list()), store.scalar().size));
  });
}

DLPAR_INLINE io::LoadReport load_weights(TrainerCore& trainer, const std::filesystem::path& path,
                                         const io::LoadOptions& options) {
  trainer.worker().require_own_weights("load_weights");
  Group& group = trainer.group();
  ParameterStore& store = trainer.worker().store();
  const io::Safetensors file = open_together(group, path, options.rename);
  std::vector<StoredTensor> tensors = stored_tensors(store.list());
  io::LoadReport report;
  ModelInfo info;  // empty unless the file is of this very network
  Digest digest;
  work_patiently<FileError>(group, [&] {
    report = match_weights(file, tensors, options.partial);
    if (!options.partial) {
      require_same_network(file, trainer.description().network,
                           "; to take its weights all the same, load it with .partial = true");
    }
    if (report.missing.empty() && report.other_shape.empty() && report.unused.empty())
      info = model_info_of(file);
    digest = digest_tensors(file, tensors);
  });
  require_agreement(group, "loading", {{"the weights in the file", digest}});
  verify_together(group, file);
  trainer.worker().settle();
  work_patiently<FileError>(group, [&] { read_own_rows(file, store, tensors); });
  trainer.note_loaded({info.class_names, info.table_transform, true}, digest.words());
  return report;
}

}  // namespace dlpar::detail
