// What a `TableTransform` has learnt: how each column becomes numbers for a network.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/index.hpp>

namespace dlpar::detail {

enum class TableTask : std::uint8_t { inputs, regression, classification };

enum class ColumnKind : std::uint8_t { numbers, categories, unused };

struct ColumnCoding {
  std::string name;
  ColumnKind kind = ColumnKind::numbers;

  /// Of numbers. Without a `fill`, a gap is an error.
  std::optional<double> fill{};
  double low = std::numeric_limits<double>::lowest();
  double high = std::numeric_limits<double>::max();
  double mean = 0;
  double scale = 1;

  /// Sorted. Each has an input: 1 or 0, less its share. An unseen category leaves all at 0.
  std::vector<std::string> categories{};
  std::vector<double> shares{};

  Index width() const { return kind == ColumnKind::numbers ? 1 : std::ssize(categories); }
  double encode(double value) const { return (std::clamp(value, low, high) - mean) / scale; }
  bool operator==(const ColumnCoding&) const = default;
};

struct TableCoding {
  bool has_header = true;
  std::vector<ColumnCoding> features;
  /// A column of labels is of the kind `categories`, but lists none: datasets name their classes.
  std::vector<ColumnCoding> targets;

  Index width() const {
    Index sum = 0;
    for (const ColumnCoding& feature : features) sum += feature.width();
    return sum;
  }

  bool has_real_targets() const {
    return !targets.empty() && targets[0].kind == ColumnKind::numbers;
  }

  bool operator==(const TableCoding&) const = default;
};

struct TableClasses {
  std::vector<std::string> names;
  /// For all the rows, so that the parts of a table agree.
  std::vector<Index> labels;
};

}  // namespace dlpar::detail
