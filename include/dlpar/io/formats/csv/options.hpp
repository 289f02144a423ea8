#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/core/index.hpp>

namespace dlpar::io {

/// By its name in the header, or by its number: 0 is the first and -1 the last.
struct CsvColumn {
  CsvColumn(std::integral auto place) : number(static_cast<Index>(place)) {}
  CsvColumn(std::string title) : name(std::move(title)) {}
  CsvColumn(const char* title) : name(title) {}

  std::optional<Index> number;
  std::string name;
};

// Without the braces, compilers warn of the members that a designated initialiser leaves out.
struct CsvOptions {
  /// If there are none, it is the last column.
  std::vector<CsvColumn> targets{};
  /// All other columns are features.
  std::vector<CsvColumn> ignore{};
  /// Takes only these as features, and in this order, such as that of the training set.
  std::vector<std::string> feature_names{};
  /// Fixes the numbering of the classes, such as to that of the training set.
  std::vector<std::string> class_names{};
  /// Stands in for a feature that is empty, NA, NaN or the like. Without it that is an error.
  std::optional<double> missing{};

  // What is left unset below is found from the content.

  /// A space stands for any run of spaces and tabs.
  std::optional<char> separator{};
  /// '.' or ','. If it is set, the other may group thousands.
  std::optional<char> decimal{};
  std::optional<bool> header{};
  /// Lines above the table and its header.
  std::optional<Index> skip_lines{};
  /// A name that iconv knows. A byte-order mark overrules it.
  std::string encoding = "UTF-8";

  /// Features whose every value is a category, though they look like numbers, dates or identifiers.
  std::vector<CsvColumn> categories{};
};

}  // namespace dlpar::io
