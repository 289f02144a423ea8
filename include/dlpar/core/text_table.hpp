#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/core/printable.hpp>

namespace dlpar::detail {

/// The first row is the heading.
using TextTable = std::vector<std::vector<std::string>>;

/// Lines for a terminal, with the first column to the left and the others to the right.
inline std::vector<std::string> aligned(TextTable rows) {
  const auto characters = [](const std::string& cell) -> std::size_t {
    return std::ranges::count_if(cell, [](char byte) { return (byte & 0xC0) != 0x80; });
  };
  std::vector<std::size_t> widths(rows[0].size());
  for (std::vector<std::string>& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i]);
      widths[i] = std::max(widths[i], characters(row[i]));
    }
  }
  std::vector<std::string> lines;
  for (const std::vector<std::string>& row : rows) {
    std::string line = row[0] + std::string(widths[0] - characters(row[0]), ' ');
    for (std::size_t i = 1; i < row.size(); ++i)
      line += std::string(2 + widths[i] - characters(row[i]), ' ') + row[i];
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace dlpar::detail
