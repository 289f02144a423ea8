// Numbers as tables spell them.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include <dlpar/core/number_text.hpp>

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

/// A finite number with that `decimal` mark, whose thousands the other mark may group.
inline std::optional<double> parse_cell(std::string_view cell, char decimal) {
  if (decimal == '.') {
    const auto plain = parse_number<double>(cell);
    if (plain) return std::isfinite(*plain) ? plain : std::nullopt;
  }
  if (cell == "True" || cell == "TRUE" || cell == "true") return 1;
  if (cell == "False" || cell == "FALSE" || cell == "false") return 0;

  constexpr std::string_view unicode_minus = "\xE2\x88\x92";
  const char grouping = decimal == '.' ? ',' : '.';
  if (cell.ends_with(',')) return std::nullopt;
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
  const auto value = parse_number<double>(plain);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

/// With either mark.
inline std::optional<double> parse_cell(std::string_view cell) {
  const auto value = parse_cell(cell, '.');
  return value ? value : parse_cell(cell, ',');
}

}  // namespace dlpar::detail
