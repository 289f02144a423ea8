// Rows and columns as people have them, before a `TableTransform` makes a network's inputs of them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/compiled.hpp>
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

  std::vector<Index> features() const;

  /// Counted from 1, as editors do.
  std::string describe(const TableColumn& column) const;

  std::string describe(Index row) const;

  [[noreturn]] void reject(const std::string& cause) const;

  [[noreturn]] void reject(Index row, const TableColumn& column, const std::string& cause) const;

  void require_clear_header() const;
};

}  // namespace detail

/// Named columns of numbers and words, with gaps. Copies and parts share them.
class Table {
 public:
  explicit Table(std::vector<TableColumn> columns, const std::vector<std::string>& targets = {});

  /// The number of rows.
  Index size() const { return std::ssize(*rows_); }

  std::vector<std::string> column_names() const;

  /// Nothing for a gap or a word.
  std::optional<double> number(Index row, std::string_view column) const;

  /// Empty for a gap.
  std::string word(Index row, std::string_view column) const;

  /// Those rows, in that order.
  Table select(std::vector<Index> rows) const;

  // For the library.

  explicit Table(detail::TableContents contents);

  const detail::TableContents& contents() const { return *contents_; }
  /// Their numbers in `contents`.
  const std::vector<Index>& rows() const { return *rows_; }

  Index at(Index row) const {
    detail::require_sample(row, size());
    return (*rows_)[row];
  }

 private:
  static Index find(const detail::TableContents& contents, std::string_view name);

  static detail::TableContents checked(std::vector<TableColumn> columns,
                                       const std::vector<std::string>& targets);

  std::shared_ptr<const detail::TableContents> contents_;
  std::shared_ptr<const std::vector<Index>> rows_;
};

struct TableSplit {
  Table train;
  Table validation;
};

/// Sets the same rows aside as `split` does of a dataset of that size.
DLPAR_INLINE TableSplit split(const Table& table, double fraction, std::uint64_t seed = 0);

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/data/table_impl.hpp>
#endif
