#pragma once

#include <algorithm>
#include <filesystem>
#include <vector>

#include <dlpar/data/learnt_names.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/io/file.hpp>
#include <dlpar/serve/model_info.hpp>

namespace dlpar::detail {

/// What is `given`, and else what the trainer has learnt. Classes may be renamed, but not moved.
inline ModelInfo completed(const std::filesystem::path& path, ModelInfo given,
                           const LearntNames& learnt, const Shape& output) {
  const Names& names = given.class_names;
  if (!names.empty() && std::ssize(names) != output.elements() &&
      std::ssize(names) != std::max<Index>(features_of(output), 2))
    reject_file(path, names.size(), " class names do not fit outputs of ", output);
  const std::vector<Index> numbers = class_numbers(learnt.classes, names, -1);
  for (Index i = 0; i < std::ssize(numbers); ++i) {
    // Labels that are numbers name nothing, and may get any names.
    if (numbers[i] < 0 || numbers[i] == i || names[i] == text(numbers[i])) continue;
    reject_file(path, "the class \"", names[i], "\" was learnt as output ", numbers[i], ", not ",
                i);
  }
  if (names.empty()) given.class_names = learnt.classes;
  if (given.table_transform && learnt.columns && *given.table_transform != *learnt.columns)
    reject_file(path, "the table transform is not the one that the network was trained with");
  if (!given.table_transform) given.table_transform = learnt.columns;
  return given;
}

}  // namespace dlpar::detail
