#pragma once

#include <string>
#include <string_view>

namespace dlpar::detail {

inline constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

/// The bytes of the UTF-8 character that `bytes` start with, or 0 if they start with none.
constexpr std::size_t utf8_length(std::string_view bytes) {
  const auto at = [&](std::size_t i) {
    return i < bytes.size() ? static_cast<unsigned char>(bytes[i]) : 0U;
  };
  const unsigned first = at(0);
  if (first < 0x80) return 1;
  if (first < 0xC2 || first > 0xF4) return 0;
  // These are encodings that are too long, surrogates, and numbers beyond Unicode.
  if ((first == 0xE0 && at(1) < 0xA0) || (first == 0xF0 && at(1) < 0x90) ||
      (first == 0xED && at(1) > 0x9F) || (first == 0xF4 && at(1) > 0x8F))
    return 0;
  const std::size_t length = 2 + (first >= 0xE0 ? 1 : 0) + (first >= 0xF0 ? 1 : 0);
  for (std::size_t i = 1; i < length; ++i) {
    if (at(i) >> 6 != 2) return 0;
  }
  return length;
}

/// Of one whole character, or of one byte.
constexpr char32_t code_point(std::string_view character) {
  char32_t code = static_cast<unsigned char>(character[0]);
  if (character.size() > 1) code &= 0x7FU >> character.size();
  for (const char byte : character.substr(1)) code = code << 6 | (byte & 0x3F);
  return code;
}

/// For files, which hold only UTF-8. Any other byte is spelt out, as in `\xe9`, so that two names
/// stay two and no encoding is guessed.
inline std::string as_utf8(std::string_view value) {
  std::string valid;
  while (!value.empty()) {
    const std::size_t length = utf8_length(value);
    const auto byte = static_cast<unsigned char>(value[0]);
    valid += value.substr(0, length);
    if (length == 0)
      valid += {'\\', 'x', "0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    value.remove_prefix(length > 0 ? length : 1);
  }
  return valid;
}

}  // namespace dlpar::detail
