// Numbers to and from text, whatever the locale and without loss.
#pragma once

#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace dlpar::detail {

/// Nothing unless all of `word` is a number that `T` can hold.
template <class T>
  requires std::is_arithmetic_v<T>
std::optional<T> parse_number(std::string_view word) {
  T value{};
  const auto result = std::from_chars(word.data(), word.data() + word.size(), value);
  if (result.ec != std::errc{} || result.ptr != word.data() + word.size()) return std::nullopt;
  return value;
}

/// The shortest text that parses to the same bits.
inline std::string exact_text(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

/// With at most `significant` digits.
inline std::string short_text(double value, int significant) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value,
                                       std::chars_format::general, significant)
                             .ptr};
}

}  // namespace dlpar::detail
