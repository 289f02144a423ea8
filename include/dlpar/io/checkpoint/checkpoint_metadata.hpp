// A run's state as the strings of a checkpoint's metadata. docs/checkpoints.md lists the keys.
#pragma once

#include <string>
#include <string_view>

#include <dlpar/core/number_text.hpp>
#include <dlpar/io/checkpoint/model_metadata.hpp>
#include <dlpar/train/run_state.hpp>

namespace dlpar::detail {

inline constexpr Index checkpoint_version = 2;

struct CheckpointHeader {
  RunState run;
  std::string optimizer;
  int optimizer_states = 0;
  /// These are empty in a file of version 1.
  ModelInfo names = {};
  Description network = {};
  Description objective = {};
};

/// Calls `field(key, member)` for each number, so that writing and reading cannot differ.
template <class Header, class Field>
void for_each_run_field(Header& header, const Field& field) {
  field("seed", header.run.seed);
  field("steps", header.run.steps);
  field("updates_in_turns", header.run.pass_updates);
  field("optimizer_states", header.optimizer_states);
}

template <class Position, class Field>
void for_each_fit_field(Position& fit, const Field& field) {
  field("fit.dataset_size", fit.dataset_size);
  field("fit.batch", fit.batch);
  field("fit.step", fit.progress.step);
  field("fit.steps", fit.progress.steps);
  field("fit.lr_factor", fit.progress.lr_factor);
  field("fit.seconds", fit.progress.seconds);
  const auto metrics = [&](const std::string& name, auto& sums) {
    field(name + ".samples", sums.samples);
    field(name + ".total_loss", sums.total_loss);
    field(name + ".hits", sums.hits);
    field(name + ".top_k_hits", sums.top_k_hits);
  };
  metrics("fit.last_step", fit.progress.last_step);
  metrics("fit.this_epoch", fit.progress.this_epoch);
}

/// A callback's state may be any bytes, and metadata only text.
inline std::string to_hex(std::string_view bytes) {
  std::string digits;
  for (const char byte : bytes) {
    for (const int shift : {4, 0}) digits += "0123456789abcdef"[byte >> shift & 15];
  }
  return digits;
}

inline std::optional<std::string> from_hex(std::string_view digits) {
  if (digits.size() % 2 != 0 ||
      digits.find_first_not_of("0123456789abcdef") != std::string_view::npos)
    return std::nullopt;
  const auto value = [](char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; };
  std::string bytes;
  for (std::size_t i = 0; i < digits.size(); i += 2)
    bytes += static_cast<char>(16 * value(digits[i]) + value(digits[i + 1]));
  return bytes;
}

struct FieldWriter {
  Metadata& metadata;

  void operator()(const std::string& key, double value) const {
    metadata["dlpar." + key] = exact_text(value);
  }
  template <std::integral Number>
  void operator()(const std::string& key, Number value) const {
    metadata["dlpar." + key] = text(value);
  }
};

struct FieldReader {
  const io::Safetensors& file;

  bool has(const std::string& key) const { return file.metadata().contains("dlpar." + key); }

  const std::string& words(const std::string& key) const {
    if (!has(key)) reject_file(file.file().path(), "its metadata lacks dlpar.", key);
    return file.metadata().at("dlpar." + key);
  }

  void require(bool holds, const std::string& key) const {
    if (!holds) reject_file(file.file().path(), "its dlpar.", key, " cannot be ", words(key));
  }

  template <class Number>
  void operator()(const std::string& key, Number& value) const {
    const std::optional<Number> parsed = parse_number<Number>(words(key));
    require(parsed.has_value(), key);
    value = parsed.value_or(Number{});
    if constexpr (std::signed_integral<Number>)
      require(value >= 0 && Index{value} <= Shape::max_elements, key);
  }
};

inline Metadata to_metadata(const CheckpointHeader& header) {
  Metadata metadata = to_metadata(header.names, header.network);
  metadata["dlpar.checkpoint"] = text(checkpoint_version);
  metadata["dlpar.optimizer"] = header.optimizer;
  put_description(metadata, "objective", header.objective);
  for_each_run_field(header, FieldWriter{metadata});
  if (!header.run.fit) return metadata;
  const FitPosition& fit = *header.run.fit;
  for_each_fit_field(fit, FieldWriter{metadata});
  FieldWriter{metadata}("fit.steps_per_epoch", fit.steps_per_epoch);
  metadata["dlpar.fit.shuffle"] = fit.shuffle ? "1" : "0";
  put_description(metadata, "fit.data", fit.description.data);
  put_description(metadata, "fit.settings", fit.description.settings);
  metadata["dlpar.fit.first_weights"] = fit.description.first_weights;
  for (std::size_t i = 0; i < fit.callbacks.size(); ++i)
    metadata[text("dlpar.fit.callback.", i)] = to_hex(fit.callbacks[i]);
  return metadata;
}

inline CheckpointHeader checkpoint_header_of(const io::Safetensors& file) {
  const FieldReader read{file};
  if (!read.has("checkpoint"))
    reject_file(file.file().path(),
                "is not a checkpoint; to start from its weights, load it as weights");
  const Index version = version_of(file, "dlpar.checkpoint", "checkpoint", checkpoint_version);
  const Metadata& metadata = file.metadata();
  CheckpointHeader header{.run = {},
                          .optimizer = read.words("optimizer"),
                          .names = model_info_of(file),
                          .network = description_in(metadata, "network"),
                          .objective = description_in(metadata, "objective")};
  for_each_run_field(header, read);
  if (!read.has("fit.step")) return header;
  FitPosition& fit = header.run.fit.emplace();
  for_each_fit_field(fit, read);
  read.require(fit.progress.step <= fit.progress.steps, "fit.step");
  read.require(fit.dataset_size > 0, "fit.dataset_size");
  read.require(fit.batch > 0, "fit.batch");
  const Index with_short_batch = ceil_div(fit.dataset_size, fit.batch);
  fit.steps_per_epoch = with_short_batch;
  if (version > 1) read("fit.steps_per_epoch", fit.steps_per_epoch);
  read.require(fit.steps_per_epoch == with_short_batch ||
                   (fit.steps_per_epoch > 0 && fit.steps_per_epoch == fit.dataset_size / fit.batch),
               "fit.steps_per_epoch");
  fit.description = {description_in(metadata, "fit.data"), description_in(metadata, "fit.settings"),
                     version > 1 ? read.words("fit.first_weights") : ""};
  fit.shuffle = read.words("fit.shuffle") == "1";
  for (std::string key = "fit.callback.0"; read.has(key);
       key = text("fit.callback.", fit.callbacks.size())) {
    const std::optional<std::string> state = from_hex(read.words(key));
    read.require(state.has_value(), key);
    fit.callbacks.push_back(state.value_or(""));
  }
  return header;
}

}  // namespace dlpar::detail
