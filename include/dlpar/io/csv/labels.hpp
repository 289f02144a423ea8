// Numbers the classes in a column of labels. Labels that are all whole numbers from 0 up are their
// own class numbers, so that files which lack some still agree. Others are sorted by name.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/lower_case.hpp>
#include <dlpar/io/csv/table.hpp>

namespace dlpar::detail {

class CsvLabels {
 public:
  /// Larger numbers are taken as names.
  static constexpr Index max_class_number = (Index{1} << 20) - 1;

  /// `given` names, if there are any, fix the numbering.
  CsvLabels(const CsvTable& table, const std::vector<std::string>& given)
      : column_(table.targets()[0]), names_(given) {
    collect(table);
    if (table.guessed_no_header() && given.empty()) require_no_header(table);
    if (given.empty()) name_classes(table);
    number_labels(table);
  }

  const std::vector<std::string>& names() const { return names_; }
  Index number(const CsvRow& row) const { return labels_.at(row.text_of(column_)).number; }

 private:
  struct Label {
    Index first_line = 0;
    Index count = 0;
    Index number = 0;
  };

  /// True and False are names here.
  static std::optional<double> value_of(const std::string& label) {
    return label.find_first_of("0123456789") == std::string::npos ? std::nullopt
                                                                  : parse_cell(label);
  }

  /// Such as 3 for "3.0".
  static std::optional<Index> whole_number(const std::string& label) {
    const auto value = value_of(label);
    if (!value || *value != std::trunc(*value) || std::abs(*value) >= 0x1p53) return std::nullopt;
    return static_cast<Index>(*value);
  }

  void collect(const CsvTable& table) {
    table.for_each_row([&](const CsvRow& row) {
      const std::string name = row.text_of(column_);
      if (labels_.empty()) first_ = name;
      Label& label = labels_[name];
      if (label.count++ > 0) return;
      label.first_line = row.line;
      if (value_of(name)) ++numeric_labels_;
      if (std::find(names_.begin(), names_.end(), name) != names_.end()) return;
      if (means_missing(name)) {
        table.reject(row.line, column_,
                     "the label is missing; if " + CsvTable::quote(name) +
                         " is a class, list it in CsvOptions::class_names");
      }
      if (name.find('\n') != std::string::npos) {
        table.reject(row.line, column_, "the label runs over several lines; is a quote astray?");
      }
    });
  }

  /// Features may be named by numbers, such as years. Only the label gives such a header away.
  void require_no_header(const CsvTable& table) const {
    const Index kinds = std::ssize(labels_);
    const Label& first = labels_.at(first_);
    if (kinds == 1 || first.count > 1 || value_of(first_)) return;
    if (numeric_labels_ == kinds - 1 || table.size() > 2 * kinds) {
      table.reject(first.first_line, column_,
                   CsvTable::quote(first_) +
                       " is in no other row, so this may be a header; set CsvOptions::header");
    }
  }

  /// "Cat" and "cat." are likelier to be slips than classes. Short codes, such as Aa, are not.
  void require_distinct(const CsvTable& table) const {
    std::map<std::string, std::string> spellings;
    for (const auto& [name, label] : labels_) {
      if (name.size() < 3) continue;
      const std::string plain = lower_case(name.substr(0, name.find_last_not_of('.') + 1));
      const auto [other, is_new] = spellings.emplace(plain, name);
      if (is_new) continue;
      table.reject(label.first_line, column_,
                   text(CsvTable::quote(name), " is nearly ", CsvTable::quote(other->second),
                        " of line ", labels_.at(other->second).first_line,
                        "; if both are classes, list them in CsvOptions::class_names"));
    }
  }

  void name_classes(const CsvTable& table) {
    if (numeric_labels_ < std::ssize(labels_)) {
      require_distinct(table);
      for (const auto& entry : labels_) names_.push_back(entry.first);
      return;
    }
    std::map<Index, std::string> numbers;
    for (const auto& [name, label] : labels_) {
      const auto number = whole_number(name);
      if (!number) {
        table.reject(label.first_line, column_,
                     CsvTable::quote(name) +
                         " is not a class number; io::read_csv_regression reads real targets");
      }
      numbers[*number] = std::to_string(*number);
    }
    const Index largest = numbers.rbegin()->first;
    if (numbers.begin()->first >= 0 && largest <= max_class_number) {
      for (Index number = 0; number <= largest; ++number) names_.push_back(std::to_string(number));
    } else {
      for (const auto& entry : numbers) names_.push_back(entry.second);
    }
  }

  void number_labels(const CsvTable& table) {
    std::map<std::string, Index> numbers;
    for (const std::string& name : names_) {
      if (!numbers.emplace(name, std::ssize(numbers)).second) {
        throw Error(text("CsvOptions: class_names has ", name, " twice"));
      }
    }
    for (auto& [name, label] : labels_) {
      auto found = numbers.find(name);
      if (const auto number = whole_number(name); number && found == numbers.end()) {
        found = numbers.find(std::to_string(*number));
      }
      if (found == numbers.end()) {
        table.reject(label.first_line, column_,
                     CsvTable::quote(name) + " is not among the given class names");
      }
      label.number = found->second;
    }
  }

  Index column_;
  std::vector<std::string> names_;
  std::map<std::string, Label> labels_;
  std::string first_;
  Index numeric_labels_ = 0;
};

}  // namespace dlpar::detail
