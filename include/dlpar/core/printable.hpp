#pragma once

#include <string>
#include <string_view>

#include <dlpar/core/utf8.hpp>

namespace dlpar {
namespace detail {

/// Controls, the separators of lines, and what reverses the direction of the text after it.
constexpr bool steers_terminal(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

inline std::string escape_of(char32_t code, bool is_byte) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  std::string escape = is_byte ? "\\x" : "\\u";
  for (int shift = is_byte ? 4 : 12; shift >= 0; shift -= 4)
    escape += "0123456789abcdef"[code >> shift & 15];
  return escape;
}

}  // namespace detail

/// A name from a user's file, as one line that cannot steer a terminal. Controls and bytes that are
/// not UTF-8 are spelt out, as in `\n` or `\x1b`. All else stays, so a second call changes nothing.
[[gnu::noinline]] inline std::string printable(std::string_view name) {
  std::string plain;
  while (!name.empty()) {
    const std::size_t length = detail::utf8_length(name);
    const std::string_view character = name.substr(0, length > 0 ? length : 1);
    const char32_t code = detail::code_point(character);
    if (length == 0 || detail::steers_terminal(code)) {
      plain += detail::escape_of(code, character.size() == 1);
    } else {
      plain += character;
    }
    name.remove_prefix(character.size());
  }
  return plain;
}

}  // namespace dlpar
