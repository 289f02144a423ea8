#pragma once

#include <numeric>
#include <utility>

#include <dlpar/data/table.hpp>
#include <dlpar/data/table/spelling.hpp>

namespace dlpar {

namespace detail {

DLPAR_INLINE std::vector<Index> TableContents::features() const {
  std::vector<Index> rest(columns.size());
  std::iota(rest.begin(), rest.end(), Index{0});
  for (const Index target : targets) rest[target] = -1;
  std::erase(rest, -1);
  return rest;
}

DLPAR_INLINE std::string TableContents::describe(const TableColumn& column) const {
  const std::string name = quoted_cell(column.name());
  if (path.empty()) return "column " + name;
  if (column.name().empty()) return text("column ", column.place + 1);
  return text("column ", column.place + 1, " (", name.substr(1, name.size() - 2), ')');
}

DLPAR_INLINE std::string TableContents::describe(Index row) const {
  return path.empty() ? text("row ", row) : text("line ", lines[row]);
}

DLPAR_INLINE void TableContents::reject(const std::string& cause) const {
  if (path.empty()) throw Error("Table: " + cause);
  throw FileError(path + ": " + cause);
}

DLPAR_INLINE void TableContents::reject(Index row, const TableColumn& column,
                                        const std::string& cause) const {
  reject(text(describe(row), ", ", describe(column), ": ", cause));
}

DLPAR_INLINE void TableContents::require_clear_header() const {
  if (!header_is_doubtful) return;
  reject("the first row may be a header or data; set CsvOptions::header to true or false");
}

}  // namespace detail

DLPAR_INLINE Table::Table(std::vector<TableColumn> columns, const std::vector<std::string>& targets)
    : Table(checked(std::move(columns), targets)) {}

DLPAR_INLINE std::vector<std::string> Table::column_names() const {
  std::vector<std::string> names;
  for (const TableColumn& column : contents_->columns) names.push_back(column.name());
  return names;
}

DLPAR_INLINE std::optional<double> Table::number(Index row, std::string_view column) const {
  const TableColumn& cells = contents_->columns[find(*contents_, column)];
  return cells.is_number(at(row)) ? std::optional(cells.number(at(row))) : std::nullopt;
}

DLPAR_INLINE std::string Table::word(Index row, std::string_view column) const {
  const TableColumn& cells = contents_->columns[find(*contents_, column)];
  return cells.is_gap(at(row)) ? "" : cells.spelling(at(row));
}

DLPAR_INLINE Table Table::select(std::vector<Index> rows) const {
  for (Index& row : rows) row = at(row);
  Table part = *this;
  part.rows_ = std::make_shared<const std::vector<Index>>(std::move(rows));
  return part;
}

DLPAR_INLINE Table::Table(detail::TableContents contents)
    : contents_(std::make_shared<const detail::TableContents>(std::move(contents))) {
  std::vector<Index> all(contents_->size());
  std::iota(all.begin(), all.end(), Index{0});
  rows_ = std::make_shared<const std::vector<Index>>(std::move(all));
}

DLPAR_INLINE Index Table::find(const detail::TableContents& contents, std::string_view name) {
  for (Index column = 0; column < std::ssize(contents.columns); ++column) {
    if (contents.columns[column].name() == name) return column;
  }
  contents.reject("has no column named " + detail::quoted_cell(name));
}

DLPAR_INLINE detail::TableContents Table::checked(std::vector<TableColumn> columns,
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

DLPAR_INLINE TableSplit split(const Table& table, double fraction, std::uint64_t seed) {
  auto [train, validation] = detail::split_samples(table.size(), fraction, seed);
  return {table.select(std::move(train)), table.select(std::move(validation))};
}

}  // namespace dlpar
