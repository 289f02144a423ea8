#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar {

/// Each cell is a number, a word or a gap. What the column is as a whole, a `TableTransform` says.
class TableColumn {
 public:
  /// NaN is a gap.
  TableColumn(std::string name, const std::vector<double>& numbers);

  /// An empty word, NA or the like is a gap.
  TableColumn(std::string name, const std::vector<std::string>& words);

  const std::string& name() const { return name_; }
  Index size() const { return std::ssize(numbers_); }

  // For the library.

  TableColumn(std::string name, Index place_in_file, Index capacity);

  void add(double number);

  /// A number needs its `spelling` only if it may be a label.
  void add(const std::string& spelling, std::optional<double> number);

  bool is_number(Index row) const { return detail::is_finite(numbers_[row]); }
  bool is_gap(Index row) const;
  bool is_word(Index row) const { return !is_number(row) && !is_gap(row); }
  double number(Index row) const { return numbers_[row]; }

  std::string spelling(Index row) const;

  /// One for all gaps, and one for 7, 07 and 7.0, which programs that save tables mix up.
  std::string category(Index row) const;

  Index place = -1;  ///< In its file.
  bool holds_categories = false;

 private:
  std::string name_;
  std::vector<double> numbers_;
  std::vector<std::int32_t> codes_;  ///< It ends with the last cell that has a spelling.
  std::vector<std::string> spellings_;
  std::unordered_map<std::string, std::int32_t> code_of_;
};

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/data/table/column_impl.hpp>
#endif
