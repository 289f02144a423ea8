// The first rows of a CSV file, and what they show of its separator and its columns.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/io/formats/csv/numbers.hpp>
#include <dlpar/io/formats/csv/rows.hpp>

namespace dlpar::detail {

/// The first rows, under one separator.
struct CsvSample {
  std::vector<CsvRow> rows;
  /// The number of cells that is most common, among the rows with a number if there are any.
  Index width = 0;

  explicit CsvSample(CsvRows source) {
    constexpr std::size_t max_rows = 256;
    std::map<Index, Index> votes;
    Index cells = 0;
    for (CsvRow row; rows.size() < max_rows && cells < 3 * CsvRow::max_cells && source.read(row);) {
      cells += row.size();
      votes[row.size()] += numeric_characters(row) > 0 && !row.looks_like_comment() ? max_rows : 1;
      rows.push_back(row);
      if (row.is_too_long()) break;
    }
    for (const auto& [size, count] : votes) {
      if (width == 0 || count >= votes.at(width)) width = size;
    }
  }

  static Index numeric_characters(const CsvRow& row) {
    Index count = 0;
    for (const std::string_view cell : row.cells) count += parse_cell(cell) ? std::ssize(cell) : 0;
    return count;
  }

  /// The right separator leaves the most text in numbers: "1,5;2,5" is two numbers, not 1 and 5.
  Index score() const {
    Index sum = 0;
    Index agreeing = 0;
    for (const CsvRow& row : rows) {
      if (row.size() == width) sum += numeric_characters(row);
      if (row.size() > 1) ++agreeing;
    }
    return width > 1 && 4 * agreeing >= std::ssize(rows) ? sum : 0;
  }

  /// Whether most rows have the same number of cells, and more than one.
  bool is_regular() const {
    const auto fits = [&](const CsvRow& row) { return row.size() == width; };
    return width > 1 && 2 * std::count_if(rows.begin(), rows.end(), fits) > std::ssize(rows);
  }

  /// In how many columns another row has the same cell as `row`, which is one of `rows`.
  Index recurring_cells(const CsvRow& row) const {
    Index count = 0;
    for (Index column = 0; column < row.size(); ++column) {
      const auto same = [&](const CsvRow& other) {
        return &other != &row && other[column] == row[column];
      };
      if (!row[column].empty() && std::any_of(rows.begin(), rows.end(), same)) ++count;
    }
    return count;
  }

  /// Whether some column has so few words that each should recur.
  bool has_repetitive_column() const {
    for (Index column = 0; column < width; ++column) {
      std::set<std::string> words;
      for (const CsvRow& row : rows) words.insert(std::string(row[column]));
      if (4 * words.size() <= rows.size()) return true;
    }
    return false;
  }

  /// Whether the rows below `header` start with the names that R gives them: each is another, and
  /// is in quotes, a word, or one more than the last.
  bool has_row_names(const CsvRow& header) const {
    std::set<std::string> names;
    std::optional<double> last;
    for (const CsvRow& row : rows) {
      if (row.line <= header.line) continue;
      const auto number = parse_cell(row[0]);
      const bool counts = !number || !last || *number == *last + 1;
      if (!names.insert(std::string(row[0])).second || !(counts || row.raw.starts_with('"')))
        return false;
      last = number;
    }
    return true;
  }
};

inline char guess_separator(const CsvRows& rows) {
  char by_numbers = ',';
  char by_width = ',';
  Index best_score = 0;
  Index best_width = 0;
  for (const char separator : {'\t', ';', ',', '|'}) {
    const CsvSample sample(rows.separated_by(separator));
    if (const Index score = sample.score(); score > best_score) {
      by_numbers = separator;
      best_score = score;
    }
    if (sample.is_regular() && sample.width > best_width) {
      by_width = separator;
      best_width = sample.width;
    }
  }
  if (best_score > 0) return by_numbers;
  // Spaces are also inside the cells of a table of words.
  const CsvSample spaced(rows.separated_by(' '));
  const auto is_numeric = [](const CsvRow& row) {
    return 2 * CsvSample::numeric_characters(row) > std::ssize(row.raw);
  };
  const bool has_numeric_row = std::any_of(spaced.rows.begin(), spaced.rows.end(), is_numeric);
  return spaced.score() > 0 && (best_width == 0 || has_numeric_row) ? ' ' : by_width;
}

}  // namespace dlpar::detail
