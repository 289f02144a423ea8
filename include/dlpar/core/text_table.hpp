#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <dlpar/core/utf8.hpp>

namespace dlpar::detail {

/// The first row is the heading.
using TextTable = std::vector<std::vector<std::string>>;

/// Lines for a terminal, with the first column to the left and the others to the right.
inline std::vector<std::string> aligned(const TextTable& rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::vector<std::string> lines;
  for (const std::vector<std::string>& row : rows) {
    std::string line = row[0] + std::string(widths[0] - row[0].size(), ' ');
    for (std::size_t i = 1; i < row.size(); ++i)
      line += std::string(2 + widths[i] - row[i].size(), ' ') + row[i];
    lines.push_back(without_controls(line));
  }
  return lines;
}

}  // namespace dlpar::detail
