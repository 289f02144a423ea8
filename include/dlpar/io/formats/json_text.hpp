#pragma once

#include <string>
#include <string_view>

#include <dlpar/core/error.hpp>
#include <dlpar/core/utf8.hpp>

namespace dlpar::detail {

inline std::string json_string(std::string_view value) {
  std::string quoted = "\"";
  for (const char c : as_utf8(value)) {
    if (static_cast<unsigned char>(c) < 0x20) {
      quoted += text("\\u00", c / 16, "0123456789abcdef"[c % 16]);
      continue;
    }
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

}  // namespace dlpar::detail
