#pragma once

#include <string>
#include <string_view>

#include <dlpar/core/utf8.hpp>

namespace dlpar::detail {

/// On one line, and so that a spreadsheet does not take it for a formula.
inline std::string csv_text(std::string_view value) {
  std::string cell;
  const std::size_t first = value.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos &&
      std::string_view("=+-@").find(value[first]) != std::string_view::npos)
    cell += '\'';
  for (const char c : as_utf8(value)) {
    if (c == '"') cell += '"';
    cell += static_cast<unsigned char>(c) < 0x20 ? ' ' : c;
  }
  return '"' + cell + '"';
}

}  // namespace dlpar::detail
