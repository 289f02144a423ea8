// Numbers the classes in a column of labels. Labels that are all whole numbers from 0 up are their
// own class numbers, so that files which lack some still agree. Others are sorted by name.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/data/table.hpp>
#include <dlpar/data/table/coding.hpp>
#include <dlpar/data/table/spelling.hpp>

namespace dlpar::detail {

/// Borrows the table.
class ClassNumbering {
 public:
  /// Larger numbers are taken as names.
  static constexpr Index max_class_number = (Index{1} << 20) - 1;

  static TableClasses of(const TableContents& table) {
    if (table.targets.size() != 1) {
      table.reject(text("classification takes one target column, not ", table.targets.size(),
                        "; name it in CsvOptions::targets"));
    }
    ClassNumbering numbering(table);
    numbering.collect();
    if (numbering.names_.empty()) numbering.name_classes();
    numbering.number_labels();
    TableClasses classes{std::move(numbering.names_), {}};
    for (Index row = 0; row < table.size(); ++row) {
      classes.labels.push_back(numbering.labels_.at(numbering.column_.spelling(row)).number);
    }
    return classes;
  }

 private:
  struct Label {
    Index first_row = 0;
    Index number = 0;
  };

  explicit ClassNumbering(const TableContents& table)
      : table_(table), column_(table.columns[table.targets[0]]), names_(table.class_names) {}

  [[noreturn]] void reject(const Label& label, const std::string& cause) const {
    table_.reject(label.first_row, column_, cause);
  }

  /// True, $5 and 10% are names here.
  bool is_number(const Label& label) const {
    const std::string name = column_.spelling(label.first_row);
    return column_.is_number(label.first_row) &&
           name.find_first_not_of("0123456789+-.,eE\u2212") == std::string::npos;
  }

  /// Such as 3 for "3.0".
  std::optional<Index> whole_number(const Label& label) const {
    if (!is_number(label)) return std::nullopt;
    const double value = column_.number(label.first_row);
    if (value != std::trunc(value) || std::abs(value) >= 0x1p53) return std::nullopt;
    return static_cast<Index>(value);
  }

  void collect() {
    for (Index row = 0; row < table_.size(); ++row) {
      const auto [entry, is_new] = labels_.try_emplace(column_.spelling(row), Label{row});
      if (!is_new) continue;
      const auto& [name, label] = *entry;
      if (is_number(label)) ++numeric_labels_;
      if (std::find(names_.begin(), names_.end(), name) != names_.end()) continue;
      // Among words, None is a class, as in None, Mild and Severe.
      if (means_missing(name) && name != "None") reject_gap(name, label);
      if (name.find('\n') != std::string::npos) {
        reject(label, "the label runs over several lines; is a quote astray?");
      }
    }
  }

  [[noreturn]] void reject_gap(const std::string& name, const Label& label) const {
    reject(label, text("the label is missing; remove the row or, if ", quoted_cell(name),
                       " is a class, list it in CsvOptions::class_names"));
  }

  /// "Cat" and "cat." are likelier to be slips than classes, and so are two forms of an accent.
  void require_distinct() const {
    const auto reject_pair = [&](const std::string& name, const std::string& other,
                                 const char* how) {
      reject(labels_.at(name), text(quoted_cell(name), " is nearly ", quoted_cell(other), " of ",
                                    table_.describe(labels_.at(other).first_row), how,
                                    "; spell them alike or, if both are classes, list them in "
                                    "CsvOptions::class_names"));
    };
    std::map<std::string, std::string> spellings;
    std::map<std::string, std::vector<std::string>> outlines;
    for (const auto& [name, label] : labels_) {
      const auto [same, is_new] = spellings.emplace(plain_spelling(name), name);
      if (!is_new) reject_pair(name, same->second, "");
      outlines[outline(name)].push_back(name);
    }
    for (const auto& [name, label] : labels_) {
      if (!has_marks(name)) continue;
      for (const std::string& other : outlines.at(outline(name))) {
        if (differ_in_form(name, other)) reject_pair(name, other, ", in another Unicode form");
      }
    }
  }

  void name_classes() {
    const auto none = labels_.find("None");
    if (none != labels_.end() && numeric_labels_ > 0 &&
        numeric_labels_ + 1 == std::ssize(labels_)) {
      reject_gap(none->first, none->second);
    }
    if (numeric_labels_ < std::ssize(labels_) || labels_.empty()) {
      require_distinct();
      for (const auto& entry : labels_) names_.push_back(entry.first);
      return;
    }
    std::vector<Index> numbers;
    for (const auto& [name, label] : labels_) {
      const auto number = whole_number(label);
      if (!number) {
        reject(label, quoted_cell(name) +
                          " is not a class number; io::read_csv_regression and "
                          "TableTransform::for_regression take real targets");
      }
      numbers.push_back(*number);
    }
    std::sort(numbers.begin(), numbers.end());
    numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
    const Index largest = numbers.back();
    if (numbers.front() >= 0 && largest <= max_class_number) {
      for (Index number = 0; number <= largest; ++number) names_.push_back(std::to_string(number));
    } else {
      for (const Index number : numbers) names_.push_back(std::to_string(number));
    }
  }

  void number_labels() {
    std::map<std::string, Index> numbers;
    for (const std::string& name : names_) {
      if (!numbers.emplace(name, std::ssize(numbers)).second) {
        throw Error(text("CsvOptions: class_names has ", quoted_cell(name), " twice"));
      }
    }
    for (auto& [name, label] : labels_) {
      auto found = numbers.find(name);
      if (const auto number = whole_number(label); number && found == numbers.end()) {
        found = numbers.find(std::to_string(*number));
      }
      if (found == numbers.end()) {
        reject(label, quoted_cell(name) + " is not among the given class names");
      }
      label.number = found->second;
    }
  }

  const TableContents& table_;
  const TableColumn& column_;
  std::vector<std::string> names_;
  std::map<std::string, Label> labels_;
  Index numeric_labels_ = 0;
};

}  // namespace dlpar::detail
