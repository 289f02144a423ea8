// Numbers as tables spell them.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/io/formats/text_file.hpp>

namespace dlpar::detail {

/// Whether each `mark` in `cell` could be one between thousands, as in 1,234,567.8.
constexpr bool groups_thousands(std::string_view cell, char mark) {
  constexpr std::string_view digits = "0123456789";
  cell.remove_prefix(std::min(cell.find_first_of(".,0123456789"), cell.size()));
  const std::size_t leading = cell.find_first_not_of(digits);
  if (leading < 1 || leading > 3 || cell[0] == '0' || cell[leading] != mark) return false;
  for (cell.remove_prefix(leading); cell.starts_with(mark); cell.remove_prefix(4)) {
    if (std::min(cell.find_first_not_of(digits, 1), cell.size()) != 4) return false;
  }
  return cell.empty() || (cell[0] == (mark == '.' ? ',' : '.') && cell.find(mark) == cell.npos);
}

/// Finite. One that is too small for a double is 0.
inline std::optional<double> parse_finite(std::string_view word) {
  auto value = parse_number<double>(word);
  if (value) return is_finite(*value) ? value : std::nullopt;
  const std::size_t e = std::min(word.find("e-"), word.find("E-"));
  if (e == word.npos || word.find_first_of("eE") != e) return std::nullopt;
  value = parse_number<double>(word.substr(0, e));
  if (!value || !is_finite(*value) || !parse_number<unsigned>(word.substr(e + 2)))
    return std::nullopt;
  return 0;
}

/// `cell` with `mark` for the spaces or apostrophes that some countries put between thousands.
inline std::string regrouped(std::string_view cell, char mark) {
  std::string plain(cell);
  for (const std::string_view other : {" ", "'", "\u00A0", "\u202F", "\u2019"}) {
    for (auto at = plain.find(other); at != plain.npos; at = plain.find(other, at)) {
      plain.replace(at, other.size(), 1, mark);
    }
  }
  return plain;
}

/// A finite number with that `decimal` mark, whose thousands the other mark may group.
inline std::optional<double> parse_plain(std::string_view cell, char decimal) {
  if (decimal == '.') {
    if (const auto plain = parse_finite(cell)) return plain;
  }
  if (cell == "True" || cell == "TRUE" || cell == "true") return 1;
  if (cell == "False" || cell == "FALSE" || cell == "false") return 0;

  constexpr std::string_view unicode_minus = "\xE2\x88\x92";
  const char grouping = decimal == '.' ? ',' : '.';
  if (cell.ends_with(',') || cell.size() > 400) return std::nullopt;
  const std::string grouped = regrouped(cell, grouping);
  cell = grouped;
  if (cell.find(grouping) != cell.npos && !groups_thousands(cell, grouping)) return std::nullopt;
  std::string plain;
  if (cell.starts_with(unicode_minus)) {
    plain = '-';
    cell.remove_prefix(unicode_minus.size());
  } else if (cell.starts_with('+') && !cell.starts_with("+-")) {
    cell.remove_prefix(1);
  }
  for (const char c : cell) {
    if (c != grouping) plain += c == decimal ? '.' : c;
  }
  return parse_finite(plain);
}

/// The sign of a currency or of per cent in `cell`, if it has one.
constexpr std::string_view unit_of(std::string_view cell) {
  if (std::all_of(cell.begin(), cell.end(), [](char c) { return c > '%' && c <= '~'; })) return "";
  for (const std::string_view unit : {"$", "%", "\u20AC", "\u00A3", "\u00A5", "\u20B9"}) {
    if (cell.find(unit) != cell.npos) return unit;
  }
  return "";
}

/// Also as spreadsheets format it: -$1,200, ($1,200), 12% for 0.12, and a currency after it.
inline std::optional<double> parse_cell(std::string_view cell, char decimal) {
  const std::string_view unit = unit_of(cell);
  if (unit.empty()) return parse_plain(cell, decimal);
  if (cell.find_first_of("0123456789") == cell.npos) return std::nullopt;
  std::string plain;
  if (cell.starts_with('(') && cell.ends_with(')') && unit != "%") {
    plain = '-';
    cell = cell.substr(1, cell.size() - 2);
  } else if (cell.starts_with('-')) {
    plain = '-';
    cell.remove_prefix(1);
  }
  if (cell.ends_with(unit)) {
    plain += trimmed(cell.substr(0, cell.size() - unit.size()));
  } else if (cell.starts_with(unit) && unit != "%") {
    plain += trimmed(cell.substr(unit.size()));
    // Those who write $1,200 mean thousands.
    if (decimal == ',' && unit != "\u20AC" && groups_thousands(plain, ',')) return std::nullopt;
  } else {
    return std::nullopt;
  }
  const auto value = parse_plain(plain, decimal);
  return value && unit == "%" ? *value / 100 : value;
}

/// With either mark.
inline std::optional<double> parse_cell(std::string_view cell) {
  const auto value = parse_cell(cell, '.');
  return value ? value : parse_cell(cell, ',');
}

}  // namespace dlpar::detail
