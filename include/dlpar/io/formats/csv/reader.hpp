// Reads the columns of a CSV file that are in use into a `Table`. Errors name the line and the
// column, both counted from 1.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/data/table.hpp>
#include <dlpar/io/formats/csv/decimal_mark.hpp>
#include <dlpar/io/formats/csv/roles.hpp>

namespace dlpar::detail {

/// Borrows the path.
class CsvReader {
 public:
  CsvReader(const std::filesystem::path& path, const io::CsvOptions& options, bool needs_targets)
      : path_(path),
        options_(checked(options)),
        content_(read_text(path, options.encoding)),
        layout_(path, content_, options),
        roles_(path, layout_, options, needs_targets) {
    // Before anything is allocated for it, each row is known to be whole.
    DecimalEvidence evidence;
    for_each_row([&](const CsvRow& row) {
      ++size_;
      if (options_.decimal) return;
      for (const Index column : roles_.features()) evidence.note({row.line, column, row[column]});
      for (const Index column : roles_.targets()) evidence.note({row.line, column, row[column]});
    });
    if (size_ == 0) reject_file(path, "has a header but no rows");
    settle_decimal_mark(evidence);
  }

  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;

  Table table() const {
    TableContents table = without_rows();
    std::vector<std::optional<std::string_view>> units(table.columns.size());
    const Index labels = table.targets.size() == 1 ? roles_.targets()[0] : -1;
    for_each_row([&](const CsvRow& row) {
      table.lines.push_back(row.line);
      for (std::size_t i = 0; i < table.columns.size(); ++i) {
        TableColumn& column = table.columns[i];
        const std::optional<double> value = number(row[column.place], units[i]);
        if (value && column.place != labels) {
          column.add(*value);
        } else {
          column.add(row.text_of(column.place), value);
        }
      }
    });
    if (!layout_.has_header() && !options_.header) require_no_header(table);
    require_no_total(table);
    return Table(std::move(table));
  }

 private:
  TableContents without_rows() const {
    const std::size_t columns = roles_.features().size() + roles_.targets().size();
    constexpr double cell_bytes = sizeof(double) + sizeof(std::int32_t);
    require_memory(path_, cell_bytes * static_cast<double>(size_) * static_cast<double>(columns),
                   "");
    TableContents table;
    table.has_header = layout_.has_header();
    table.header_is_doubtful = layout_.header_is_doubtful();
    table.class_names = options_.class_names;
    table.missing = options_.missing;
    table.path = path_.string();
    const auto add = [&](Index place) {
      table.columns.emplace_back(layout_.name(place), place, size_);
      table.columns.back().holds_categories = roles_.holds_categories(place);
    };
    for (const Index place : roles_.features()) add(place);
    for (const Index place : roles_.targets()) {
      table.targets.push_back(std::ssize(table.columns));
      add(place);
    }
    return table;
  }

  /// A cell in another `unit` than its column's is no number: dollars are not euros, nor 12% 12.
  std::optional<double> number(std::string_view cell, std::optional<std::string_view>& unit) const {
    const auto value = parse_cell(cell, decimal_);
    if (!value || *value == 0) return value;
    const std::string_view own = unit_of(cell);
    if (!unit || (unit->empty() && own != "%")) unit = own;
    return own == *unit || (own.empty() && *unit != "%") ? value : std::nullopt;
  }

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

  /// Its first cell would pass for a category.
  static void require_no_total(const TableContents& table) {
    const Index last = table.size() - 1;
    for (const TableColumn& column : table.columns) {
      const auto is_total = [&](Index row) {
        const std::string word = lower_case(column.spelling(row));
        return word == "total" || word == "total:" || word == "totals" || word == "grand total";
      };
      if (column.holds_categories || last < 2 || !is_total(last)) continue;
      Index first = 0;
      while (!is_total(first)) ++first;
      if (first < last) continue;
      table.reject(last, column,
                   "the row looks like a total; remove it or, if it is a sample, list the column "
                   "in CsvOptions::categories");
    }
  }

  void for_each_row(FunctionRef<void(const CsvRow&)> visit) const {
    const Range columns = layout_.columns();
    CsvRows rows = layout_.body();
    Index filled_line = 0;
    for (CsvRow row; rows.read_any(row);) {
      if (row.is_empty()) {
        if (row.size() < columns.end) continue;
        // It is a row of gaps, unless only such rows follow: spreadsheets end so.
        if (CsvRow next; filled_line < row.line) {
          if (!CsvRows(rows).read(next)) return;
          filled_line = next.line;
        }
        if (row.size() == 1 && row.raw.empty()) {
          reject(row.line, 0, "the line may be blank or a gap; remove it, or write NA");
        }
      }
      if (row.has_open_quote) reject(row.line, row.size() - 1, "a quote is never closed");
      require_cell_limit(path_, row);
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
                name.empty() ? "" : " (" + name.substr(0, 60) + ')', ": ", cause);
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
  CsvRoles roles_;
  Index size_ = 0;
  char decimal_ = '.';
};

}  // namespace dlpar::detail
