// Finds from the training rows what each column is, and how to encode it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <dlpar/data/table.hpp>
#include <dlpar/data/table/scaling.hpp>

namespace dlpar::detail {

enum class TableTask : std::uint8_t { inputs, regression, classification };

/// Such as 2024-05-17, 5/17/24 and 17.05.2024, whatever follows, and 12:30.
constexpr bool looks_like_date(std::string_view word) {
  const auto skip_digits = [&](std::size_t most) {
    const std::size_t count = std::min(word.find_first_not_of("0123456789"), word.size());
    word.remove_prefix(count);
    return count > 0 && count <= most;
  };
  if (!skip_digits(4) || word.find_first_of("-/.:") != 0) return false;
  const char mark = word[0];
  word.remove_prefix(1);
  if (!skip_digits(2)) return false;
  if (mark == ':') return true;
  if (!word.starts_with(mark)) return false;
  word.remove_prefix(1);
  return skip_digits(4);
}

/// Borrows the table.
class CodingLearner {
 public:
  /// Unless the column is said to hold categories.
  static constexpr Index max_categories = 1000;

  /// Unless it `scales`, numbers stay as they are, and a category is 1 or 0.
  static TableCoding learn(const Table& table, TableTask task, bool scales) {
    return CodingLearner(table, scales).learn(task);
  }

 private:
  using Counts = std::map<std::string, Index>;

  CodingLearner(const Table& table, bool scales)
      : table_(table.contents()), rows_(table.rows()), scales_(scales) {}

  TableCoding learn(TableTask task) {
    if (rows_.empty()) table_.reject("has no rows to learn from");
    if (task != TableTask::inputs && table_.targets.empty()) {
      table_.reject("has no target column; name it in CsvOptions::targets");
    }
    TableCoding coding;
    coding.has_header = table_.has_header;
    for (const Index column : table_.features()) {
      coding.features.push_back(feature(table_.columns[column]));
    }
    if (!unfit_.empty()) {
      table_.reject(unfit_ +
                    "leave such a column out with CsvOptions::ignore, turn it into numbers, or "
                    "list it in CsvOptions::categories if each of its values is a category");
    }
    if (coding.width() == 0) table_.reject("has no feature that differs between its rows");
    for (const Index column : table_.targets) {
      const TableColumn& cells = table_.columns[column];
      if (task == TableTask::regression) coding.targets.push_back(target(cells));
      if (task == TableTask::classification) {
        coding.targets.push_back({.name = cells.name(), .kind = ColumnKind::categories});
      }
    }
    return coding;
  }

  ColumnCoding feature(const TableColumn& column) {
    ColumnCoding coding{.name = column.name()};
    if (column.holds_categories || holds_words(column)) {
      learn_categories(coding, column);
    } else if (scales_) {
      learn_scale(coding, numbers(column));
      if (coding.fill && table_.missing) coding.fill = table_.missing;
    } else {
      coding.fill = table_.missing;
    }
    return coding;
  }

  ColumnCoding target(const TableColumn& column) const {
    ColumnCoding coding{.name = column.name()};
    std::vector<double> values = scales_ ? numbers(column) : std::vector<double>();
    if (values.empty()) return coding;
    std::sort(values.begin(), values.end());
    const auto [least, greatest] = tame_range(values, 1e6);
    for (const Index row : rows_) {
      if (!column.is_number(row)) continue;
      const double value = column.number(row);
      if (value >= least && value <= greatest && std::abs(value) <= largest_scaled) continue;
      table_.reject(row, column,
                    text("the target ", value, " is so far from the others that nothing else ",
                         "would be learnt; correct or remove the row"));
    }
    standardise(coding, values);
    return coding;
  }

  std::vector<double> numbers(const TableColumn& column) const {
    std::vector<double> values;
    for (const Index row : rows_) {
      if (column.is_number(row)) values.push_back(column.number(row));
    }
    return values;
  }

  /// Otherwise its words are strays among numbers, which the encoder refuses.
  bool holds_words(const TableColumn& column) const {
    const Index words =
        std::count_if(rows_.begin(), rows_.end(), [&](Index row) { return column.is_word(row); });
    if (words == 0) return false;
    std::vector<double> values = numbers(column);
    if (std::ssize(values) >= words) return false;
    std::sort(values.begin(), values.end());
    const Index kinds_of_number = std::unique(values.begin(), values.end()) - values.begin();
    Counts kinds = count(column);
    kinds.erase("");
    return std::ssize(kinds) > 2 * kinds_of_number;
  }

  Counts count(const TableColumn& column) const {
    Counts counts;
    for (const Index row : rows_) ++counts[column.category(row)];
    return counts;
  }

  void learn_categories(ColumnCoding& coding, const TableColumn& column) {
    const Counts counts = count(column);
    if (!column.holds_categories) note_if_unfit(column, counts);
    coding.kind = scales_ && counts.size() == 1 ? ColumnKind::unused : ColumnKind::categories;
    if (coding.kind == ColumnKind::unused) return;
    for (const auto& [category, rows] : counts) {
      coding.categories.push_back(category);
      coding.shares.push_back(
          scales_ ? static_cast<double>(rows) / static_cast<double>(rows_.size()) : 0);
    }
  }

  /// One message names all such columns, so that one step mends the table.
  void note_if_unfit(const TableColumn& column, Counts counts) {
    counts.erase("");
    const Index kinds = std::ssize(counts);
    Index cells = 0;
    Index dates = 0;
    Index figures = 0;
    for (const auto& [word, rows] : counts) {
      cells += rows;
      dates += looks_like_date(word) ? 1 : 0;
      figures += word.find_first_of("0123456789") == word.find_first_not_of("+-($") ? 1 : 0;
    }
    std::string content;
    if (2 * dates > kinds) {
      content = "dates or times";
    } else if (kinds > 30 && 10 * figures > 9 * kinds) {
      content = "figures that are not plain numbers";
    } else if ((kinds >= 20 && 10 * kinds >= 9 * cells) || (kinds > 100 && 2 * kinds > cells) ||
               kinds > max_categories) {
      content = text("identifiers or free text, ", kinds, " different values in ", cells, " rows");
    } else {
      return;
    }
    unfit_ += text(table_.describe(column), " holds ", content, ", such as ",
                   quoted_cell(counts.begin()->first), "; ");
  }

  const TableContents& table_;
  const std::vector<Index>& rows_;
  bool scales_;
  std::string unfit_;
};

}  // namespace dlpar::detail
