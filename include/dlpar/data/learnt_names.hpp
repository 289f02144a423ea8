// The classes and columns that a network has learnt, and later data put into their order.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <dlpar/data/any_dataset.hpp>

namespace dlpar::detail {

/// For each of the `given` classes, its number among the `learnt`, or `unknown`.
inline std::vector<Index> class_numbers(const Names& learnt, const Names& given, Index unknown) {
  std::map<std::string, Index> numbers;  // By the spelling that files keep.
  for (Index i = 0; i < std::ssize(learnt); ++i) numbers.emplace(as_utf8(learnt[i]), i);
  std::vector<Index> found;
  for (Index i = 0; i < std::ssize(given); ++i) {
    const auto known = numbers.find(as_utf8(given[i]));
    // Labels that are numbers may go past the largest that the training set happened to have.
    const bool goes_past = i >= std::ssize(learnt) && given[i] == text(i);
    const bool stays = i < std::ssize(learnt) && given[i] == learnt[i];
    found.push_back(goes_past || stays ? i : known != numbers.end() ? known->second : unknown);
  }
  return found;
}

inline bool standardises(const TableCoding& coding) {
  const auto moves = [](const ColumnCoding& column) {
    return column.mean != 0 || column.scale != 1 ||
           std::ranges::any_of(column.shares, [](double share) { return share != 0; });
  };
  return std::ranges::any_of(coding.features, moves) || std::ranges::any_of(coding.targets, moves);
}

struct LearntNames {
  Names classes = {};
  std::optional<TableTransform> columns = std::nullopt;
  /// They came with weights, which may be the start of another task: training then replaces them.
  bool are_provisional = false;

  /// Throws if the columns do not match. A class that does not is refused when it is read.
  AnyDataset match(AnyDataset data, bool for_training) const {
    const bool may_differ = for_training && are_provisional;
    try {
      if (columns) match_columns(data);
    } catch (const Error&) {
      if (!may_differ) throw;
    }
    if (classes.empty() || data.class_names == nullptr || *data.class_names == classes) return data;
    data.class_numbers = class_numbers(classes, *data.class_names, AnyDataset::unknown_class);
    if (may_differ && std::ranges::count(data.class_numbers, AnyDataset::unknown_class) > 0)
      data.class_numbers.clear();
    return data;
  }

  /// From matched data that is about to be trained on.
  void learn(const AnyDataset& data) {
    if (data.table_transform != nullptr) {
      columns = *data.table_transform;
    } else if (are_provisional) {
      columns.reset();
    }
    if (data.class_names == nullptr) {
      if (are_provisional) classes.clear();
    } else if (data.class_numbers.empty() && classes != *data.class_names) {
      classes = *data.class_names;
    }
    are_provisional = false;
  }

  const TableTransform& transform_for_tables() const {
    if (columns) return *columns;
    throw Error("predict: the network has not learnt from a table, so it cannot read one");
  }

  void restore_targets(const Buffer& outputs) const {
    if (!columns) return;
    visit_reals(outputs, [&columns = *columns](auto values) { columns.restore_targets(values); });
  }

 private:
  void match_columns(AnyDataset& data) const {
    if (data.table_transform != nullptr) {
      if (*data.table_transform != *columns) data = data.with_transform(*columns);
    } else if (standardises(*columns->coding())) {
      throw Error(
          "the network has learnt from a standardised table, and bare numbers do not say whether "
          "they are standardised; give it a Table, or a dataset made from one");
    }
  }
};

}  // namespace dlpar::detail
