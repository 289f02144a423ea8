// The columns of a CSV file by their roles, and its cells as numbers. Errors name the line and the
// column, both counted from 1.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/io/csv/decimal_mark.hpp>
#include <dlpar/io/csv/layout.hpp>

namespace dlpar::detail {

/// Borrows the path.
class CsvTable {
 public:
  CsvTable(const std::filesystem::path& path, const io::CsvOptions& options, bool needs_targets)
      : path_(path),
        options_(checked(options)),
        content_(read_text(path, options.encoding)),
        layout_(path, content_, options) {
    assign_roles(needs_targets);
    // Before anything is allocated for it, each row is known to be whole.
    DecimalEvidence evidence;
    for_each_row([&](const CsvRow& row) {
      ++size_;
      if (options_.decimal) return;
      for (const Index column : features_) evidence.note({row.line, column, row[column]});
      for (const Index column : targets_) evidence.note({row.line, column, row[column]});
    });
    if (size_ == 0) reject_file(path, "has a header but no rows");
    settle_decimal_mark(evidence);
  }

  CsvTable(const CsvTable&) = delete;
  CsvTable& operator=(const CsvTable&) = delete;

  Index size() const { return size_; }
  const std::vector<Index>& features() const { return features_; }
  const std::vector<Index>& targets() const { return targets_; }
  bool guessed_no_header() const { return !layout_.has_header() && !options_.header; }

  /// Empty without a header.
  std::vector<std::string> names_of(const std::vector<Index>& columns) const {
    std::vector<std::string> names;
    for (const Index column : columns) {
      if (layout_.has_header()) names.push_back(layout_.name(column));
    }
    return names;
  }

  void for_each_row(FunctionRef<void(const CsvRow&)> visit) const {
    const Range columns = layout_.columns();
    CsvRows rows = layout_.body();
    for (CsvRow row; rows.read(row);) {
      if (row.has_open_quote) reject(row.line, row.size() - 1, "a quote is never closed");
      if (row.size() > CsvRow::max_cells) {
        reject_file(path_, "line ", row.line, " has over ", CsvRow::max_cells, " cells, the limit");
      }
      if (row.looks_like_comment() && row.size() != columns.end) continue;
      if (row.size() < columns.end) {
        reject(row.line, row.size(),
               text("the row ends after ", row.size(), " of ", columns.end, " cells"));
      }
      for (Index column = 0; column < row.size(); ++column) {
        if ((column < columns.begin || column >= columns.end) && !row[column].empty()) {
          reject(row.line, column, text(quote(row[column]), " is outside the table's columns"));
        }
      }
      visit(row);
    }
  }

  /// No larger in magnitude than `limit`.
  double number(const CsvRow& row, Index column, double limit,
                std::optional<double> missing) const {
    const std::string_view cell = row[column];
    if (const auto value = parse_cell(cell, decimal_)) {
      if (std::abs(*value) <= limit) return *value;
      reject(row.line, column, quote(cell) + " is too large for the type that it is read as");
    }
    if (!means_missing(cell)) {
      reject(row.line, column,
             quote(cell) + " is not a number; see CsvOptions::targets, ignore and skip_lines");
    }
    if (!missing) {
      reject(row.line, column, "the value is missing; CsvOptions::missing fills in features");
    }
    return *missing;
  }

  [[noreturn]] void reject(Index line, Index column, const std::string& cause) const {
    const std::string name = layout_.name(column);
    reject_file(path_, "line ", line, ", column ", column + 1,
                name.empty() ? "" : " (" + name.substr(0, 60) + ')', ": ", cause);
  }

  static std::string quote(std::string_view cell) {
    return text('"', cell.substr(0, 60), cell.size() > 60 ? "...\"" : "\"");
  }

 private:
  static io::CsvOptions checked(const io::CsvOptions& options) {
    if (options.decimal && *options.decimal != '.' && *options.decimal != ',') {
      throw Error("CsvOptions: decimal must be '.' or ','");
    }
    if (options.separator == '"' || options.separator == '\n' || options.separator == '\r') {
      throw Error("CsvOptions: the separator cannot be a quote or the end of a line");
    }
    if (options.skip_lines.value_or(0) < 0) throw Error("CsvOptions: skip_lines is negative");
    return options;
  }

  Index find(const io::CsvColumn& wanted) const {
    const Range columns = layout_.columns();
    if (wanted.number) {
      if (*wanted.number < -columns.size() || *wanted.number >= columns.size()) {
        reject_file(path_, "has ", columns.size(), " columns, so none has the number ",
                    *wanted.number);
      }
      return *wanted.number + (*wanted.number < 0 ? columns.end : columns.begin);
    }
    std::optional<Index> found;
    std::string others;
    for (Index column = columns.begin; column < columns.end && layout_.has_header(); ++column) {
      const std::string name = layout_.name(column);
      if (others.size() < 200)
        others += (others.empty() ? "; its header has " : ", ") + quote(name);
      if (name != wanted.name) continue;
      if (found) reject_file(path_, "has two columns named ", quote(name));
      found = column;
    }
    if (!found) reject_file(path_, "has no column named ", quote(wanted.name), others);
    return *found;
  }

  void assign_roles(bool needs_targets) {
    const Range columns = layout_.columns();
    std::vector<bool> taken(columns.end);
    for (const io::CsvColumn& column : options_.ignore) taken[find(column)] = true;
    for (const io::CsvColumn& column : options_.targets) targets_.push_back(find(column));
    if (needs_targets && targets_.empty()) targets_.push_back(columns.end - 1);
    for (const Index column : targets_) {
      if (taken[column]) {
        reject_file(path_, "column ", column + 1, " is a target, and is ignored or a target again");
      }
      taken[column] = true;
    }
    options_.feature_names.empty() ? take_the_rest(taken) : take_named_features(taken);
    if (features_.empty()) {
      reject_file(path_, "has no column of features among its ", columns.size(),
                  "; if its cells were not told apart, set CsvOptions::separator");
    }
    if (!needs_targets) targets_.clear();
  }

  void take_the_rest(const std::vector<bool>& taken) {
    const Range columns = layout_.columns();
    const bool has_index = layout_.has_header() && layout_.name(columns.begin).empty();
    for (Index column = columns.begin + (has_index ? 1 : 0); column < columns.end; ++column) {
      if (!taken[column]) features_.push_back(column);
    }
  }

  void take_named_features(const std::vector<bool>& taken) {
    for (const std::string& name : options_.feature_names) {
      features_.push_back(find(name));
      if (taken[features_.back()])
        reject_file(path_, "the feature ", quote(name), " is also a target, or is ignored");
    }
  }

  void settle_decimal_mark(const DecimalEvidence& evidence) {
    decimal_ = options_.decimal.value_or(evidence.mark());
    if (const auto cell = evidence.doubtful(layout_.body().separator())) {
      reject(cell->line, cell->column,
             text("the file does not show whether the mark in ", quote(cell->content),
                  " is for decimals or thousands; set CsvOptions::decimal"));
    }
  }

  const std::filesystem::path& path_;
  io::CsvOptions options_;
  std::string content_;
  CsvLayout layout_;
  std::vector<Index> features_;
  std::vector<Index> targets_;
  Index size_ = 0;
  char decimal_ = '.';
};

}  // namespace dlpar::detail
