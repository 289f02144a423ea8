#pragma once

#include <memory>

#include <dlpar/core/notice.hpp>
#include <dlpar/io/checkpoint/checkpoint.hpp>
#include <dlpar/io/checkpoint/checkpoint_metadata.hpp>
#include <dlpar/io/checkpoint/weight_files.hpp>

namespace dlpar::detail {

/// Returns the tensors to load.
inline std::vector<StoredTensor> match_checkpoint(const io::Safetensors& file,
                                                  const CheckpointHeader& saved,
                                                  const std::vector<ParameterInfo>& parameters,
                                                  std::string_view optimizer, int states) {
  const std::filesystem::path& path = file.file().path();
  if (saved.optimizer != optimizer || saved.optimizer_states != states) {
    reject_file(path, "has ", saved.optimizer_states, " states of the optimizer ", saved.optimizer,
                ", but this trainer has ", states, " of ", optimizer,
                "; to change the optimizer, load it as weights");
  }
  std::vector<StoredTensor> tensors = stored_tensors(parameters);
  match_weights(file, tensors, false);
  tensors = stored_tensors(parameters, states);
  for (const StoredTensor& tensor : tensors) {
    if (!file.entries().contains(tensor.name()))
      reject_file(path, tensor.parameter.name,
                  " was frozen in its run; to train it, load the file as weights");
    if (file.real_entry(tensor.name()).shape != tensor.parameter.shape)
      reject_file(path, tensor.name(), " does not have its parameter's shape");
  }
  return tensors;
}

inline void require_same_trainer(const std::filesystem::path& path, const CheckpointHeader& saved,
                                 const TrainerDescription& own) {
  if (saved.objective.empty()) return;  // version 1
  std::vector<Difference> differences = own.network.differences_from(saved.network);
  if (differences.empty()) differences = own.objective.differences_from(saved.objective);
  if (differences.empty()) return;
  reject_file(path, "is of another run: ", summary_of(differences),
              "; to start anew, delete it or name another, and to start from its weights, load it "
              "as weights");
}

/// Collective.
inline bool exists_for_all(Group& group, const std::filesystem::path& path) {
  std::error_code error;
  const bool exists =
      std::filesystem::exists(path, error) || error;  // Opening it will say why not.
  std::array count{exists ? 1 : 0};
  Butterfly::all_reduce(group, count);
  if (count[0] == 0 || count[0] == group.size()) return exists;
  reject_file(path, "only ", count[0], " of ", group.size(),
              " workers see it; put it where all machines do");
}

/// Returns what `check` says.
inline std::string resume_from(TrainerCore& trainer, const std::filesystem::path& path,
                               CheckRun check) {
  trainer.worker().require_own_weights("load_checkpoint");
  Group& group = trainer.group();
  const io::Safetensors file = open_together(group, path);
  CheckpointHeader header;
  fail_together<FileError>(group, [&] { header = checkpoint_header_of(file); });
  if (verify_together(group, file) != Checksum::last)
    reject_file(path,
                "is damaged, or another program has saved it again; it may still load as weights");
  const AnyOptimizer& rule = trainer.worker().optimizer();
  ParameterStore& store = trainer.worker().store();
  const std::vector<StoredTensor> tensors =
      match_checkpoint(file, header, store.list(), rule.name, rule.state_count);
  require_same_trainer(path, header, trainer.description());
  std::string words;
  fail_together<FileError>(group, [&] {
    try {
      if (check) words = check(header.run);
    } catch (const Error& error) {
      reject_file(path, error.what());
    }
  });
  trainer.worker().settle();
  work_patiently<FileError>(group, [&] { read_own_rows(file, store, tensors); });
  trainer.note_loaded({header.names.class_names, header.names.table_transform}, "");
  trainer.resume(header.run);
  return words;
}

class HeldFile : public FileLock {
 public:
  using FileLock::FileLock;
};

/// Keeps a file open while it is replaced, so that it can be brought back.
class ReplacedFile {
 public:
  void hold(const std::filesystem::path& path) {
    try {
      file_.emplace(path);
    } catch (const FileError&) {
      file_.reset();  // There is none yet.
    }
  }

  std::string rescue() const {
    if (!file_) return "";
    const std::string path = file_->path().native() + ".previous";
    try {
      AtomicFile copy(path);
      std::vector<std::byte> buffer(1 << 20);
      for (Index first = 0; first < file_->size(); first += std::ssize(buffer)) {
        const std::span bytes(buffer.data(),
                              piece(first, std::ssize(buffer), file_->size()).size());
        file_->read(first, bytes);
        copy.write(bytes);
      }
      copy.commit();
    } catch (const FileError& error) {
      return text("; ", error.what());
    }
    return "; the checkpoint has these very weights, and the one before it is now " + path;
  }

 private:
  std::optional<InputFile> file_;
};

DLPAR_INLINE void save_checkpoint(const TrainerCore& trainer, const std::filesystem::path& path) {
  trainer.worker().require_own_weights("save_checkpoint");
  const ParameterStore& store = trainer.worker().store();
  const CheckpointHeader header{trainer.state(),
                                std::string(trainer.worker().optimizer().name),
                                store.states(),
                                info_of(trainer.names()),
                                trainer.description().network,
                                trainer.description().objective};
  write_together(path, AnyParameters(trainer.worker()), store.scalar(),
                 stored_tensors(store.list(), store.states()),
                 with_network(to_metadata(header), trainer.graph()),
                 {trainer.steps(), Checksum::last, trainer.claim().get()});
}

DLPAR_INLINE void load_checkpoint(TrainerCore& trainer, const std::filesystem::path& path) {
  resume_from(trainer, path, {});
}

DLPAR_INLINE Checkpointing checkpoints(TrainerCore& trainer, const std::filesystem::path& path,
                                       Index every, std::chrono::duration<double> period) {
  if (!(period.count() > 0)) throw Error("the time between checkpoints must be positive");
  const auto load = [&trainer, path](CheckRun check) {
    Group& group = trainer.group();
    const ParameterStore& store = trainer.worker().store();
    const Index bytes = bytes_of(stored_tensors(store.list(), store.states()), store.scalar().size);
    Claim claim;
    // Now, and not when the first save is due.
    work_patiently<FileError>(group, [&] {
      if (group.rank() > 0) return;
      claim = std::make_shared<const HeldFile>(path);
      io::require_writable(path, bytes, claim.get());
    });
    if (!exists_for_all(group, path)) return claim;
    const std::string words = resume_from(trainer, path, check);
    if (group.rank() == 0) tell_user(text(path.native(), ": ", words));
    return claim;
  };
  const auto replaced = std::make_shared<ReplacedFile>();
  const auto save = [&trainer, path, replaced] {
    if (trainer.group().rank() == 0) replaced->hold(path);
    save_checkpoint(trainer, path);
  };
  return {load, save, [replaced] { return replaced->rescue(); }, every, period};
}

}  // namespace dlpar::detail
