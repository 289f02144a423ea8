// Numbers to and from text, whatever the locale and without loss.
#pragma once

#include <array>
#include <cerrno>
#include <charconv>
#include <clocale>
#include <concepts>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#if __has_include(<xlocale.h>)
#include <xlocale.h>
#endif

#include <dlpar/core/finite.hpp>

namespace dlpar::detail {

/// Nothing unless all of `word` is a number that `T` can hold.
template <std::integral T>
std::optional<T> parse_number(std::string_view word) {
  T value{};
  const auto result = std::from_chars(word.data(), word.data() + word.size(), value);
  if (result.ec != std::errc{} || result.ptr != word.data() + word.size()) return std::nullopt;
  return value;
}

/// Likewise in decimals, with no space or plus sign before it. This is not `from_chars`, which
/// takes no reals in libc++ 19.
template <std::same_as<double> T>
std::optional<T> parse_number(std::string_view word) {
  if (word.empty() || word[0] <= ' ' || word[0] == '+' ||
      word.find('x') != std::string_view::npos || word.find('X') != std::string_view::npos)
    return std::nullopt;
  static const auto classic = ::newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string terminated(word);
  char* end = nullptr;
  errno = 0;
  const T value = ::strtod_l(terminated.c_str(), &end, classic);
  const bool is_lost = errno == ERANGE && (value == 0 || !is_finite(value));
  if (is_lost || end != terminated.c_str() + terminated.size()) return std::nullopt;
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
