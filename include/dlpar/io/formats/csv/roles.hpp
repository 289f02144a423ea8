// Which columns of a CSV file are features, and which are targets.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <dlpar/io/formats/csv/layout.hpp>

namespace dlpar::detail {

/// Borrows the path and the layout.
class CsvRoles {
 public:
  CsvRoles(const std::filesystem::path& path, const CsvLayout& layout,
           const io::CsvOptions& options, bool needs_targets)
      : path_(path),
        layout_(layout),
        columns_(layout.columns()),
        taken_(columns_.end),
        categories_(columns_.end) {
    for (Index column = columns_.begin; column < columns_.end && layout.has_header(); ++column) {
      places_.emplace(layout.name(column), column);
    }
    for (const io::CsvColumn& column : options.categories) categories_[find(column)] = true;
    for (const io::CsvColumn& column : options.ignore) taken_[find(column)] = true;
    for (const io::CsvColumn& column : options.targets) take_target(find(column));
    if (needs_targets && targets_.empty()) take_target(find(-1));
    for (const std::string& name : options.feature_names) take_feature(name);
    if (options.feature_names.empty()) take_the_rest();
    if (features_.empty()) {
      reject_file(path, "has no column of features among its ", columns_.size(),
                  "; if its cells were not told apart, set CsvOptions::separator");
    }
  }

  const std::vector<Index>& features() const { return features_; }
  const std::vector<Index>& targets() const { return targets_; }
  bool holds_categories(Index column) const { return categories_[column]; }

 private:
  Index find(const io::CsvColumn& wanted) const {
    return wanted.number ? find_number(*wanted.number) : find_name(wanted.name);
  }

  Index find_number(Index number) const {
    if (number < -columns_.size() || number >= columns_.size()) {
      reject_file(path_, "has ", columns_.size(), " columns, so none has the number ", number);
    }
    // Empty columns on both sides are a spreadsheet's margins.
    const bool has_empty_start = columns_.begin > 0;
    if (!layout_.has_header() && has_empty_start != layout_.has_empty_end() &&
        has_empty_start == (number >= 0)) {
      reject_file(path_, "its ", number < 0 ? "last" : "first", " column is empty and it has no ",
                  "header, so it is unclear which column ", number, " is; in CsvOptions::targets ",
                  "and ignore, count from the ", number < 0 ? "first, 0" : "last, -1");
    }
    return number + (number < 0 ? columns_.end : columns_.begin);
  }

  Index find_name(const std::string& name) const {
    if (places_.count(name) > 1) reject_file(path_, "has two columns named ", quoted_cell(name));
    if (const auto found = places_.find(name); found != places_.end()) return found->second;
    std::string others;
    for (Index column = columns_.begin; column < columns_.end && others.size() < 200; ++column) {
      others += (others.empty() ? "; its header has " : ", ") + quoted_cell(layout_.name(column));
    }
    reject_file(path_, "has no column named ", quoted_cell(name),
                layout_.has_header() ? others : "");
  }

  void take_target(Index column) {
    if (taken_[column]) {
      reject_file(path_, "column ", column + 1, " is a target, and is ignored or a target again");
    }
    taken_[column] = true;
    targets_.push_back(column);
  }

  void take_feature(const std::string& name) {
    features_.push_back(find_name(name));
    if (taken_[features_.back()]) {
      reject_file(path_, "the feature ", quoted_cell(name), " is also a target, or is ignored");
    }
  }

  void take_the_rest() {
    for (Index column = columns_.begin; column < columns_.end; ++column) {
      if (!taken_[column] && !is_index(column)) features_.push_back(column);
    }
  }

  /// pandas and R write the rows' numbers first, without a name. pandas names them when it reads.
  bool is_index(Index column) const {
    const std::string name = layout_.name(column);
    return (layout_.has_header() && column == columns_.begin && name.empty()) ||
           name == "Unnamed: 0" || name.starts_with("Unnamed: 0.");
  }

  const std::filesystem::path& path_;
  const CsvLayout& layout_;
  Range columns_;
  std::multimap<std::string, Index> places_;
  std::vector<bool> taken_;
  std::vector<bool> categories_;
  std::vector<Index> features_;
  std::vector<Index> targets_;
};

}  // namespace dlpar::detail
