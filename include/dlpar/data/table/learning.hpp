// Finds from the training rows what each column is, and how to encode it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/data/table.hpp>
#include <dlpar/data/table/scaling.hpp>
#include <dlpar/data/table/spelling.hpp>
#include <dlpar/data/table/unfit_words.hpp>

namespace dlpar::detail {

/// Borrows the table.
class CodingLearner {
 public:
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
    if (task != TableTask::inputs) table_.require_clear_header();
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
                    "correct such a column, leave it out with CsvOptions::ignore or, if each of "
                    "its values is a category, list it in CsvOptions::categories");
    }
    if (coding.width() == 0) {
      table_.reject(rows_.size() == 1 ? "has only one row to learn from"
                                      : "has no feature that differs between its training rows");
    }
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
    const auto word =
        std::find_if(rows_.begin(), rows_.end(), [&](Index row) { return column.is_word(row); });
    if (column.holds_categories || (word != rows_.end() && holds_words(column))) {
      learn_categories(coding, column);
    } else if (word != rows_.end()) {
      note_unfit(text(table_.describe(*word), ", ", table_.describe(column), ": ",
                      quoted_cell(column.spelling(*word)), " is not a number like the others"));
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

  /// Otherwise its words are strays among numbers.
  bool holds_words(const TableColumn& column) const {
    const Index words =
        std::count_if(rows_.begin(), rows_.end(), [&](Index row) { return column.is_word(row); });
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
    Counts counts = count(column);
    if (!column.holds_categories && is_fit(column, counts)) merge_slips(counts);
    coding.kind = scales_ && counts.size() == 1 ? ColumnKind::unused : ColumnKind::categories;
    if (coding.kind == ColumnKind::unused) return;
    for (const auto& [category, rows] : counts) {
      coding.categories.push_back(category);
      coding.shares.push_back(
          scales_ ? static_cast<double>(rows) / static_cast<double>(rows_.size()) : 0);
    }
  }

  bool is_fit(const TableColumn& column, Counts counts) {
    counts.erase("");
    const std::string content = unfit_content(counts);
    if (content.empty()) return true;
    note_unfit(text(table_.describe(column), " holds ", content, ", such as ",
                    quoted_cell(std::prev(counts.end())->first)));
    return false;
  }

  /// Of two spellings that are both common, such as AaBb and AABB, each may be meant.
  static void merge_slips(Counts& counts) {
    std::map<std::string, std::vector<Counts::value_type*>> alike;
    for (auto& entry : counts) alike[outline(plain_spelling(entry.first))].push_back(&entry);
    for (const auto& [key, entries] : alike) {
      for (auto* slip : entries) {
        for (auto* usual : entries) {
          if (slip == usual || usual->second < slip->second) continue;
          if (differ_in_form(slip->first, usual->first) ||
              (usual->second >= 4 * slip->second &&
               plain_spelling(slip->first) == plain_spelling(usual->first))) {
            usual->second += std::exchange(slip->second, 0);
          }
        }
      }
    }
    std::erase_if(counts, [](const auto& entry) { return entry.second == 0; });
  }

  /// One message names all such columns, so that one step mends the table.
  void note_unfit(const std::string& fault) {
    if (unfit_.size() < 4000) unfit_ += fault + "; ";
  }

  const TableContents& table_;
  const std::vector<Index>& rows_;
  bool scales_;
  std::string unfit_;
};

}  // namespace dlpar::detail
