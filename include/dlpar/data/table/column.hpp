#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/index.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/data/table/spelling.hpp>

namespace dlpar {

/// Each cell is a number, a word or a gap. What the column is as a whole, a `TableTransform` says.
class TableColumn {
 public:
  /// NaN is a gap.
  TableColumn(std::string name, const std::vector<double>& numbers) : name_(std::move(name)) {
    for (const double number : numbers) {
      detail::is_finite(number) ? add(number) : add(detail::exact_text(number), std::nullopt);
    }
  }

  /// An empty word, NA or the like is a gap.
  TableColumn(std::string name, const std::vector<std::string>& words) : name_(std::move(name)) {
    for (const std::string& word : words) add(word, std::nullopt);
  }

  const std::string& name() const { return name_; }
  Index size() const { return std::ssize(numbers_); }

  // For the library.

  TableColumn(std::string name, Index place_in_file, Index capacity)
      : place(place_in_file), name_(std::move(name)) {
    numbers_.reserve(capacity);
  }

  void add(double number) { numbers_.push_back(number); }

  /// A number needs its `spelling` only if it may be a label.
  void add(const std::string& spelling, std::optional<double> number) {
    const auto [entry, is_new] = code_of_.try_emplace(spelling, std::ssize(spellings_));
    if (is_new) spellings_.push_back(spelling);
    codes_.resize(numbers_.size(), -1);
    codes_.push_back(entry->second);
    numbers_.push_back(number.value_or(std::numeric_limits<double>::quiet_NaN()));
  }

  bool is_number(Index row) const { return detail::is_finite(numbers_[row]); }
  bool is_gap(Index row) const { return !is_number(row) && detail::means_missing(spelling(row)); }
  bool is_word(Index row) const { return !is_number(row) && !is_gap(row); }
  double number(Index row) const { return numbers_[row]; }

  std::string spelling(Index row) const {
    const bool is_kept = row < std::ssize(codes_) && codes_[row] >= 0;
    return is_kept ? spellings_[codes_[row]] : detail::exact_text(numbers_[row]);
  }

  /// One for all gaps, and one for 7, 07 and 7.0, which programs that save tables mix up.
  std::string category(Index row) const {
    if (is_number(row)) return detail::exact_text(numbers_[row] + 0.0);
    return is_gap(row) ? "" : spelling(row);
  }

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
