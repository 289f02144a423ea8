// Rows and columns as people have them, before a `TableTransform` makes a network's inputs of them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <dlpar/data/subset.hpp>
#include <dlpar/data/table/column.hpp>

namespace dlpar {
namespace detail {

/// All the rows, of which a `Table` shows some.
struct TableContents {
  std::vector<TableColumn> columns;
  std::vector<Index> targets;
  bool has_header = true;
  /// Only columns that are found by name can settle it.
  bool header_is_doubtful = false;
  /// As in `CsvOptions`.
  std::vector<std::string> class_names;
  std::optional<double> missing;
  /// Both are empty unless it was read from a file.
  std::string path;
  std::vector<Index> lines;

  Index size() const { return columns[0].size(); }

  std::vector<Index> features() const {
    std::vector<Index> rest(columns.size());
    std::iota(rest.begin(), rest.end(), Index{0});
    for (const Index target : targets) rest[target] = -1;
    std::erase(rest, -1);
    return rest;
  }

  /// Counted from 1, as editors do.
  std::string describe(const TableColumn& column) const {
    const std::string name = quoted_cell(column.name());
    if (path.empty()) return "column " + name;
    if (column.name().empty()) return text("column ", column.place + 1);
    return text("column ", column.place + 1, " (", name.substr(1, name.size() - 2), ')');
  }

  std::string describe(Index row) const {
    return path.empty() ? text("row ", row) : text("line ", lines[row]);
  }

  [[noreturn]] void reject(const std::string& cause) const {
    if (path.empty()) throw Error("Table: " + cause);
    throw FileError(path + ": " + cause);
  }

  [[noreturn]] void reject(Index row, const TableColumn& column, const std::string& cause) const {
    reject(text(describe(row), ", ", describe(column), ": ", cause));
  }

  void require_clear_header() const {
    if (!header_is_doubtful) return;
    reject("the first row may be a header or data; set CsvOptions::header to true or false");
  }
};

}  // namespace detail

/// Named columns of numbers and words, with gaps. Copies and parts share them.
class Table {
 public:
  explicit Table(std::vector<TableColumn> columns, const std::vector<std::string>& targets = {})
      : Table(checked(std::move(columns), targets)) {}

  /// The number of rows.
  Index size() const { return std::ssize(*rows_); }

  std::vector<std::string> column_names() const {
    std::vector<std::string> names;
    for (const TableColumn& column : contents_->columns) names.push_back(column.name());
    return names;
  }

  /// Nothing for a gap or a word.
  std::optional<double> number(Index row, std::string_view column) const {
    const TableColumn& cells = contents_->columns[find(*contents_, column)];
    return cells.is_number(at(row)) ? std::optional(cells.number(at(row))) : std::nullopt;
  }

  /// Empty for a gap.
  std::string word(Index row, std::string_view column) const {
    const TableColumn& cells = contents_->columns[find(*contents_, column)];
    return cells.is_gap(at(row)) ? "" : cells.spelling(at(row));
  }

  /// Those rows, in that order.
  Table select(std::vector<Index> rows) const {
    for (Index& row : rows) row = at(row);
    Table part = *this;
    part.rows_ = std::make_shared<const std::vector<Index>>(std::move(rows));
    return part;
  }

  // For the library.

  explicit Table(detail::TableContents contents)
      : contents_(std::make_shared<const detail::TableContents>(std::move(contents))) {
    std::vector<Index> all(contents_->size());
    std::iota(all.begin(), all.end(), Index{0});
    rows_ = std::make_shared<const std::vector<Index>>(std::move(all));
  }

  const detail::TableContents& contents() const { return *contents_; }
  /// Their numbers in `contents`.
  const std::vector<Index>& rows() const { return *rows_; }

  Index at(Index row) const {
    detail::require_sample(row, size());
    return (*rows_)[row];
  }

 private:
  static Index find(const detail::TableContents& contents, std::string_view name) {
    for (Index column = 0; column < std::ssize(contents.columns); ++column) {
      if (contents.columns[column].name() == name) return column;
    }
    contents.reject("has no column named " + detail::quoted_cell(name));
  }

  static detail::TableContents checked(std::vector<TableColumn> columns,
                                       const std::vector<std::string>& targets) {
    detail::TableContents contents;
    contents.columns = std::move(columns);
    if (contents.columns.empty()) contents.reject("has no columns");
    for (const TableColumn& column : contents.columns) {
      if (column.size() == contents.size()) continue;
      contents.reject(detail::text(contents.describe(column), " has ", column.size(),
                                   " rows, but the first has ", contents.size()));
    }
    for (const std::string& name : targets) contents.targets.push_back(find(contents, name));
    return contents;
  }

  std::shared_ptr<const detail::TableContents> contents_;
  std::shared_ptr<const std::vector<Index>> rows_;
};

struct TableSplit {
  Table train;
  Table validation;
};

/// Sets the same rows aside as `split` does of a dataset of that size.
inline TableSplit split(const Table& table, double fraction, std::uint64_t seed = 0) {
  auto [train, validation] = detail::split_samples(table.size(), fraction, seed);
  return {table.select(std::move(train)), table.select(std::move(validation))};
}

}  // namespace dlpar
