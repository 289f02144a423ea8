// Reads a folder's weights: model.safetensors, or the shards that its index lists.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <dlpar/io/checkpoint/load_report.hpp>
#include <dlpar/io/checkpoint/shared_file.hpp>
#include <dlpar/io/formats/json_file.hpp>
#include <dlpar/io/hugging_face/model_folder.hpp>
#include <dlpar/io/hugging_face/tensor_names.hpp>

namespace dlpar::detail {

inline constexpr const char* weights_file = "model.safetensors";

inline std::set<std::string> read_shard_names(const JsonPlace& top) {
  constexpr std::size_t most_shards = 512;
  const JsonPlace map = top.at("weight_map");
  std::set<std::string> names;
  for (const std::string& tensor : map.keys()) {
    const auto name = map.at(tensor).as<std::string>();
    if (name.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos ||
        !name.ends_with(".safetensors"))
      map.at(tensor).reject("must be the name of a .safetensors file in the same folder");
    names.insert(name);
    if (names.size() > most_shards) map.reject(text("has more than ", most_shards, " files"));
  }
  return names;
}

class FolderWeights {
 public:
  /// Throws unless the files have just what a network with these parameters needs.
  FolderWeights(const ModelFolder& folder, const std::vector<ParameterInfo>& parameters)
      : path_(folder.path) {
    if (path_.empty()) throw Error("this model came from no folder, so it has no weights to load");
    open_files();
    const TensorNames names(folder.transformer);
    const std::vector<FileTensor> wanted = names.of(parameters);
    for (const FileTensor& tensor : wanted) match(tensor, names.prefix(), folder);
    const bool is_tied = folder.classes.empty() && !wanted.back().is_head;
    for (const auto& [name, file] : unused_) {
      if (is_tied && name == tied_head) {
        require_same_values(found_[0], {wanted[0], name, file});
      } else if (!TensorNames::is_spare(name)) {
        reject_file(file->file().path(), "has a tensor ", name,
                    " that the model of config.json does not have");
      }
    }
  }

  const std::vector<io::Safetensors>& files() const { return files_; }
  const io::LoadReport& report() const { return report_; }

  Digest digest() const {
    Digest digest;
    for (const Found& found : found_) add_tensor_to(digest, *found.file, found.name);
    return digest;
  }

  /// Sets this worker's rows of settled parameters.
  void read_into(ParameterStore& store) const {
    for (const Found& found : found_)
      visit_reals({nullptr, 0, store.scalar()},
                  [&]<class T>(std::span<T> /*none*/) { read<T>(found, store); });
  }

 private:
  static constexpr const char* tied_head = "lm_head.weight";

  struct Found {
    FileTensor tensor;
    std::string name;
    const io::Safetensors* file;
  };

  void open_files() {
    const std::string index = text(weights_file, ".index.json");
    std::set<std::string> names{weights_file};
    if (!has_file(path_, weights_file)) {
      if (!has_file(path_, index)) {
        reject_file(path_, "has neither ", weights_file, " nor ", index,
                    has_file(path_, "pytorch_model.bin")
                        ? "; load it with transformers and save it again, to turn "
                          "pytorch_model.bin into those"
                        : "");
      }
      read_json(path_ / index, [&](const JsonPlace& top) { names = read_shard_names(top); });
    }
    files_.reserve(names.size());
    for (const std::string& name : names) {
      const io::Safetensors& file = files_.emplace_back(path_ / name);
      for (const auto& entry : file.entries()) {
        if (!unused_.emplace(entry.first, &file).second)
          reject_file(path_, "has ", entry.first, " in two of its files");
      }
    }
  }

  void match(const FileTensor& tensor, const std::string& prefix, const ModelFolder& folder) {
    auto entry = unused_.find(tensor.name);
    if (entry == unused_.end() && !tensor.is_head)
      entry = unused_.find(tensor.name.substr(prefix.size()));
    // Of two tensors that are one, a file may keep either.
    if (entry == unused_.end() && found_.empty() && folder.classes.empty())
      entry = unused_.find(tied_head);
    if (tensor.is_head && folder.has_new_head) {
      report_.missing.push_back(tensor.parts[0].name);
      if (entry != unused_.end()) unused_.erase(entry);
      return;
    }
    if (entry == unused_.end())
      reject_file(path_, "has no tensor ", tensor.name, ", which the model of config.json needs");
    const Shape& shape = entry->second->real_entry(entry->first).shape;
    if (shape != tensor.shape)
      reject_file(entry->second->file().path(), entry->first, " is ", shape,
                  ", but by config.json it is ", tensor.shape);
    for (const ParameterInfo& part : tensor.parts) report_.loaded.push_back(part.name);
    found_.push_back({tensor, entry->first, entry->second});
    unused_.erase(entry);
  }

  void require_same_values(const Found& first, const Found& second) const {
    const Shape& shape = first.tensor.shape;
    bool is_same = second.file->real_entry(second.name).shape == shape;
    for_each_row_chunk(shape, {0, shape[0]}, [&](Range rows) {
      is_same = is_same && first.file->read<float>(first.name, rows) ==
                               second.file->read<float>(second.name, rows);
    });
    if (!is_same)
      reject_file(path_, second.name, " differs from ", first.name,
                  ", though tie_word_embeddings is true");
  }

  template <std::floating_point T>
  static void read(const Found& found, ParameterStore& store) {
    const FileTensor& tensor = found.tensor;
    if (tensor.is_plain()) {
      const Index p = store.find(tensor.parts[0].name);
      return for_each_row_chunk(tensor.shape, tensor.parts[0].local_rows, [&](Range rows) {
        store.write(p, {}, rows, Buffer::to_send(found.file->read<T>(found.name, rows)));
      });
    }
    // These are one layer's at the most, so they are read whole.
    Tensor<T> all = found.file->read<T>(found.name);
    if (tensor.is_transposed) all = Tensor<T>(all.view().transpose());
    Range next;
    for (const ParameterInfo& part : tensor.parts) {
      next = {next.end, next.end + part.shape.elements()};
      store.write(store.find(part.name), {}, {0, part.shape[0]}, Buffer::to_send(all)[next]);
    }
  }

  std::filesystem::path path_;
  std::vector<io::Safetensors> files_;
  std::map<std::string, const io::Safetensors*> unused_;
  std::vector<Found> found_;
  io::LoadReport report_;
};

}  // namespace dlpar::detail
