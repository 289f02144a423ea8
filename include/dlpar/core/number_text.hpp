// Numbers to and from text, whatever the locale and without loss.
#pragma once

#include <array>
#include <cerrno>
#include <charconv>
#include <clocale>
#include <cmath>
#include <concepts>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#if __has_include(<xlocale.h>)
#include <xlocale.h>
#endif

namespace dlpar::detail {

template <class T>
concept HasFromChars =
    requires(const char* digits, T value) { std::from_chars(digits, digits, value); };

/// For libc++ before 20, whose `from_chars` takes no reals. It accepts the same words.
template <std::same_as<double> T>
std::optional<T> parse_with_strtod(std::string_view word) {
  if (word.empty() || word.find_first_of("+ \t\n\v\f\r") == 0 ||
      word.find_first_of("xX") != std::string_view::npos)
    return std::nullopt;
  static const auto classic = ::newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string terminated(word);
  char* end = nullptr;
  errno = 0;
  const T value = ::strtod_l(terminated.c_str(), &end, classic);
  const bool is_lost = errno == ERANGE && (value == 0 || std::isinf(value));
  if (is_lost || end != terminated.c_str() + terminated.size()) return std::nullopt;
  return value;
}

/// Nothing unless all of `word` is a number that `T` can hold.
template <class T>
  requires std::is_arithmetic_v<T>
std::optional<T> parse_number(std::string_view word) {
  if constexpr (HasFromChars<T>) {
    T value{};
    const auto result = std::from_chars(word.data(), word.data() + word.size(), value);
    if (result.ec != std::errc{} || result.ptr != word.data() + word.size()) return std::nullopt;
    return value;
  } else {
    return parse_with_strtod<T>(word);
  }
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
