// Reads the columns of a CSV file that are in use into a `Table`. Errors name the line and the
// column, both counted from 1.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/data/table.hpp>
#include <dlpar/io/csv/decimal_mark.hpp>
#include <dlpar/io/csv/layout.hpp>

namespace dlpar::detail {

/// Borrows the path.
class CsvReader {
 public:
  CsvReader(const std::filesystem::path& path, const io::CsvOptions& options, bool needs_targets)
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

  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;

  Table table() const {
    std::vector<Index> in_use = features_;
    in_use.insert(in_use.end(), targets_.begin(), targets_.end());
    require_memory(path_, 12.0 * static_cast<double>(size_) * static_cast<double>(in_use.size()),
                   "");
    TableContents table;
    table.has_header = layout_.has_header();
    table.class_names = options_.class_names;
    table.missing = options_.missing;
    table.path = path_.string();
    std::vector<bool> holds_categories(layout_.columns().end);
    for (const io::CsvColumn& column : options_.categories) holds_categories[find(column)] = true;
    for (const Index place : in_use) {
      if (table.columns.size() >= features_.size())
        table.targets.push_back(std::ssize(table.columns));
      table.columns.emplace_back(layout_.name(place), place, size_).holds_categories =
          holds_categories[place];
    }
    const Index labels = targets_.size() == 1 ? targets_[0] : -1;
    for_each_row([&](const CsvRow& row) {
      table.lines.push_back(row.line);
      for (TableColumn& column : table.columns) {
        const auto number = parse_cell(row[column.place], decimal_);
        number&& column.place != labels ? column.add(*number)
                                        : column.add(row.text_of(column.place), number);
      }
    });
    if (!layout_.has_header() && !options_.header) require_no_header(table);
    return Table(std::move(table));
  }

 private:
  /// Columns may be named by numbers, such as years. Only a word gives such a header away.
  static void require_no_header(const TableContents& table) {
    for (const TableColumn& column : table.columns) {
      const std::string first = column.spelling(0);
      const auto& classes = table.class_names;
      if (!column.is_word(0) || std::find(classes.begin(), classes.end(), first) != classes.end())
        continue;
      std::set<std::string> words;
      for (Index row = 1; row < table.size(); ++row) {
        if (column.is_word(row)) words.insert(column.spelling(row));
      }
      if (table.size() == 1 || words.contains(first)) continue;
      if (words.empty() || table.size() > 2 * std::ssize(words) + 2) {
        table.reject(0, column,
                     quoted_cell(first) +
                         " is not a number and is in no other row, so this may be a header; set "
                         "CsvOptions::header");
      }
    }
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
          reject(row.line, column,
                 text(quoted_cell(row[column]), " is outside the table's columns"));
        }
      }
      visit(row);
    }
  }

  [[noreturn]] void reject(Index line, Index column, const std::string& cause) const {
    const std::string name = layout_.name(column);
    reject_file(path_, "line ", line, ", column ", column + 1,
                name.empty() ? "" : " (" + without_controls(name.substr(0, 60)) + ')', ": ", cause);
  }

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
        others += (others.empty() ? "; its header has " : ", ") + quoted_cell(name);
      if (name != wanted.name) continue;
      if (found) reject_file(path_, "has two columns named ", quoted_cell(name));
      found = column;
    }
    if (!found) reject_file(path_, "has no column named ", quoted_cell(wanted.name), others);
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
        reject_file(path_, "the feature ", quoted_cell(name), " is also a target, or is ignored");
    }
  }

  void settle_decimal_mark(const DecimalEvidence& evidence) {
    decimal_ = options_.decimal.value_or(evidence.mark());
    if (const auto cell = evidence.doubtful(layout_.body().separator())) {
      reject(cell->line, cell->column,
             text("the file does not show whether the mark in ", quoted_cell(cell->content),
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
