// Joins a table to a coding: finds its columns, checks their cells, and then encodes any row.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <dlpar/core/number_text.hpp>
#include <dlpar/data/table.hpp>
#include <dlpar/data/table/coding.hpp>
#include <dlpar/data/table/spelling.hpp>

namespace dlpar::detail {

class TableEncoder {
 public:
  TableEncoder(Table table, std::shared_ptr<const TableCoding> coding, bool with_targets)
      : table_(std::move(table)), coding_(std::move(coding)), width_(coding_->width()) {
    if (coding_->has_header && !contents().has_header) require_no_names();
    features_ = match(coding_->features, contents().features(), "feature");
    for (Match& feature : features_) {
      feature.coding->kind == ColumnKind::numbers ? check_numbers(feature, false)
                                                  : look_up_categories(feature);
    }
    if (!with_targets) return;
    if (!coding_->has_real_targets()) contents().reject("the transform is not for regression");
    targets_ = match(coding_->targets, contents().targets, "target");
    require_same_targets();
    for (const Match& target : targets_) check_numbers(target, true);
  }

  const Table& table() const { return table_; }
  Shape input_shape() const { return {width_}; }
  Shape target_shape() const { return {std::ssize(targets_)}; }

  template <std::floating_point T>
  void read_input(Index sample, std::span<T> input) const {
    const Index row = table_.at(sample);
    require_room(std::ssize(input), input_shape());
    T* next = input.data();
    for (const Match& feature : features_) {
      if (feature.coding->kind == ColumnKind::numbers) {
        *next++ = static_cast<T>(encode(feature, row, largest<T>));
        continue;
      }
      const Index hot = feature.categories[sample];
      for (Index i = 0; i < feature.coding->width(); ++i) {
        *next++ = static_cast<T>(hot < 0 ? 0 : (i == hot ? 1 : 0) - feature.coding->shares[i]);
      }
    }
  }

  template <std::floating_point T>
  void read_target(Index sample, std::span<T> target) const {
    const Index row = table_.at(sample);
    require_room(std::ssize(target), target_shape());
    T* next = target.data();
    for (const Match& column : targets_) {
      *next++ = static_cast<T>(encode(column, row, largest<T>));
    }
  }

 private:
  /// Values are encoded as `double`.
  template <class T>
  static constexpr double largest =
      std::numeric_limits<std::conditional_t<sizeof(T) < sizeof(double), T, double>>::max();

  struct Match {
    const ColumnCoding* coding;
    const TableColumn* column;
    /// For each of the table's rows; -1 if it is unseen.
    std::vector<std::int32_t> categories{};
  };

  const TableContents& contents() const { return table_.contents(); }

  /// A header of numbers, such as years, has been taken for a row.
  void require_no_names() const {
    std::set<std::string> first_row;
    for (const TableColumn& column : contents().columns) first_row.insert(column.spelling(0));
    const auto is_there = [&](const ColumnCoding& column) {
      return first_row.contains(column.name);
    };
    if (!std::all_of(coding_->features.begin(), coding_->features.end(), is_there)) return;
    contents().reject("the first row has the columns' names; set CsvOptions::header to true");
  }

  /// By name among all columns, or else by position among those of that `role`.
  std::vector<Match> match(const std::vector<ColumnCoding>& codings,
                           const std::vector<Index>& in_role, const char* role) const {
    const bool by_name = coding_->has_header && contents().has_header;
    if (!by_name) contents().require_clear_header();
    if (!by_name && in_role.size() != codings.size()) {
      contents().reject(text("has ", in_role.size(), ' ', role, " columns, but ", codings.size(),
                             " were learnt; without a header on both sides they go by position"));
    }
    // Columns of one name pair off in their order.
    std::multimap<std::string, Index> unmatched;
    for (const TableColumn& column : contents().columns)
      unmatched.emplace(column.name(), std::ssize(unmatched));
    std::vector<Match> matches;
    std::string lacking;
    for (std::size_t i = 0; i < codings.size(); ++i) {
      const TableColumn* column = by_name ? nullptr : &contents().columns[in_role[i]];
      if (const auto found = unmatched.lower_bound(codings[i].name);
          by_name && found != unmatched.end() && found->first == codings[i].name) {
        column = &contents().columns[found->second];
        unmatched.erase(found);
      }
      if (codings[i].kind == ColumnKind::unused) continue;
      if (column != nullptr) {
        matches.push_back({&codings[i], column});
      } else if (lacking.size() < 200) {
        lacking += (lacking.empty() ? "" : ", ") + quoted_cell(codings[i].name);
      }
    }
    if (!lacking.empty()) {
      contents().reject(text("has no column named ", lacking, ", which was learnt as a ", role));
    }
    for (const Match& found : matches) {
      if (!by_name || !unmatched.contains(found.coding->name)) continue;
      contents().reject("has two columns named " + quoted_cell(found.coding->name));
    }
    return matches;
  }

  void require_same_targets() const {
    for (const Index target : contents().targets) {
      const TableColumn& column = contents().columns[target];
      const auto is_it = [&](const Match& found) { return found.column == &column; };
      if (std::any_of(targets_.begin(), targets_.end(), is_it)) continue;
      contents().reject(text(contents().describe(column), " is a target here, but ",
                             quoted_cell(coding_->targets[0].name), " was learnt"));
    }
  }

  void check_numbers(const Match& match, bool is_target) const {
    const TableColumn& column = *match.column;
    for (const Index row : table_.rows()) {
      if (column.is_number(row)) continue;
      if (column.is_word(row)) {
        contents().reject(
            row, column,
            quoted_cell(column.spelling(row)) + " is not a number; " +
                (is_target ? "correct the cell or, if the column holds classes, use classification"
                           : "correct or empty the cell, or list the column in "
                             "CsvOptions::categories or ignore for training"));
      }
      if (is_target) contents().reject(row, column, "the target is missing; remove the row");
      if (!contents().missing && !match.coding->fill) {
        contents().reject(row, column,
                          "the value is missing; CsvOptions::missing fills in features");
      }
    }
  }

  void look_up_categories(Match& match) const {
    require_some_words(match);
    std::map<std::string, Index> found;
    for (const Index row : table_.rows()) {
      const auto [entry, is_new] = found.try_emplace(match.column->category(row));
      if (is_new) entry->second = find_category(match.coding->categories, entry->first);
      match.categories.push_back(static_cast<std::int32_t>(entry->second));
    }
  }

  /// Numbers alone, where only words were learnt, are another coding and not unseen categories.
  void require_some_words(const Match& match) const {
    const TableColumn& column = *match.column;
    const std::vector<std::string>& known = match.coding->categories;
    const auto is_number = [](const std::string& word) {
      return parse_number<double>(word).has_value();
    };
    if (column.holds_categories || std::any_of(known.begin(), known.end(), is_number)) return;
    Index with_number = -1;
    for (Index row = column.size() - 1; row >= 0; --row) {
      if (column.is_word(row)) return;
      if (column.is_number(row)) with_number = row;
    }
    if (with_number < 0) return;
    contents().reject(
        with_number, column,
        "the column holds numbers, but was learnt as words, such as " + quoted_cell(known.back()));
  }

  /// One that is only spelt otherwise is not unseen.
  static std::int32_t find_category(const std::vector<std::string>& known,
                                    const std::string& word) {
    auto found = std::lower_bound(known.begin(), known.end(), word);
    if (found == known.end() || *found != word) {
      const std::string plain = plain_spelling(word);
      found = std::find_if(known.begin(), known.end(), [&](const std::string& category) {
        return plain_spelling(category) == plain || differ_in_form(category, word);
      });
    }
    return found == known.end() ? -1 : static_cast<std::int32_t>(found - known.begin());
  }

  double encode(const Match& match, Index row, double limit) const {
    const TableColumn& column = *match.column;
    const auto& fill = contents().missing ? contents().missing : match.coding->fill;
    const double value = match.coding->encode(column.is_number(row) ? column.number(row) : *fill);
    if (std::abs(value) > limit) {
      contents().reject(
          row, column,
          quoted_cell(column.spelling(row)) + " is too large for the type that it is read as");
    }
    return value;
  }

  Table table_;
  std::shared_ptr<const TableCoding> coding_;
  Index width_;
  std::vector<Match> features_;
  std::vector<Match> targets_;
};

}  // namespace dlpar::detail
