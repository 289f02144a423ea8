#pragma once

#include <limits>
#include <utility>

#include <dlpar/core/number_text.hpp>
#include <dlpar/data/table/column.hpp>
#include <dlpar/data/table/spelling.hpp>

namespace dlpar {

DLPAR_INLINE TableColumn::TableColumn(std::string name, const std::vector<double>& numbers)
    : name_(std::move(name)) {
  for (const double number : numbers) {
    detail::is_finite(number) ? add(number) : add(detail::exact_text(number), std::nullopt);
  }
}

DLPAR_INLINE TableColumn::TableColumn(std::string name, const std::vector<std::string>& words)
    : name_(std::move(name)) {
  for (const std::string& word : words) add(word, std::nullopt);
}

DLPAR_INLINE TableColumn::TableColumn(std::string name, Index place_in_file, Index capacity)
    : place(place_in_file), name_(std::move(name)) {
  numbers_.reserve(capacity);
}

DLPAR_INLINE void TableColumn::add(double number) { numbers_.push_back(number); }

DLPAR_INLINE void TableColumn::add(const std::string& spelling, std::optional<double> number) {
  const auto [entry, is_new] = code_of_.try_emplace(spelling, std::ssize(spellings_));
  if (is_new) spellings_.push_back(spelling);
  codes_.resize(numbers_.size(), -1);
  codes_.push_back(entry->second);
  numbers_.push_back(number.value_or(std::numeric_limits<double>::quiet_NaN()));
}

DLPAR_INLINE bool TableColumn::is_gap(Index row) const {
  return !is_number(row) && detail::means_missing(spelling(row));
}

DLPAR_INLINE std::string TableColumn::spelling(Index row) const {
  const bool is_kept = row < std::ssize(codes_) && codes_[row] >= 0;
  return is_kept ? spellings_[codes_[row]] : detail::exact_text(numbers_[row]);
}

DLPAR_INLINE std::string TableColumn::category(Index row) const {
  if (is_number(row)) return detail::exact_text(numbers_[row] + 0.0);
  return is_gap(row) ? "" : spelling(row);
}

}  // namespace dlpar
