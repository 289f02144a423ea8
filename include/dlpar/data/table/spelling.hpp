// What the words in a table's cells mean, and when two of them are likely to be one.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <dlpar/core/lower_case.hpp>
#include <dlpar/core/utf8.hpp>

namespace dlpar::detail {

/// What pandas takes for a missing value, and the question mark of older collections.
constexpr bool means_missing(std::string_view cell) {
  for (const std::string_view word :
       {"",       "?",       "NA",      "N/A",      "n/a",  "#N/A", "#N/A N/A",
        "#NA",    "<NA>",    "NaN",     "nan",      "NAN",  "-NaN", "-nan",
        "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", "null", "NULL", "None"}) {
    if (cell == word) return true;
  }
  return false;
}

/// Cut short, for a message.
inline std::string quoted_cell(std::string_view cell) {
  std::size_t end = 0;
  while (end < std::min<std::size_t>(cell.size(), 60)) {
    end += std::max<std::size_t>(utf8_length(cell.substr(end)), 1);
  }
  return '"' + std::string(cell.substr(0, end)) + (end < cell.size() ? "...\"" : "\"");
}

/// The bytes of the first character, with the marks after it that Unicode may also write as one
/// with it: accents, the vowels and finals of Hangul, and the voicing of kana.
constexpr std::size_t letter_length(std::string_view word) {
  const auto is_mark = [](std::string_view c) {
    return (c >= "\u0300" && c < "\u0370") || (c >= "\u1160" && c < "\u1200") ||
           (c >= "\u3099" && c < "\u309B");
  };
  std::size_t end = std::max<std::size_t>(utf8_length(word), 1);
  while (end < word.size() && is_mark(word.substr(end))) {
    end += std::max<std::size_t>(utf8_length(word.substr(end)), 1);
  }
  return end;
}

constexpr bool has_marks(std::string_view word) {
  for (; !word.empty(); word.remove_prefix(letter_length(word))) {
    if (letter_length(word) > utf8_length(word)) return true;
  }
  return false;
}

/// Whether one has a letter and its accent wherever the other has an accented letter. Without
/// Unicode's tables, it is not known that the accents are the same.
constexpr bool differ_in_form(std::string_view a, std::string_view b) {
  const auto may_compose = [](std::string_view parts, std::string_view whole) {
    return utf8_length(parts) < parts.size() && utf8_length(whole) == whole.size() &&
           whole.size() > 1 && !parts.starts_with(whole);
  };
  if (a == b) return false;
  while (!a.empty() && !b.empty()) {
    const std::string_view x = a.substr(0, letter_length(a));
    const std::string_view y = b.substr(0, letter_length(b));
    if (x != y && !may_compose(x, y) && !may_compose(y, x)) return false;
    a.remove_prefix(x.size());
    b.remove_prefix(y.size());
  }
  return a.empty() && b.empty();
}

/// The same for words that `differ_in_form`, and for few others.
inline std::string outline(std::string_view word) {
  std::string letters;
  for (; !word.empty(); word.remove_prefix(letter_length(word))) {
    letters += letter_length(word) == 1 ? word[0] : '?';
  }
  return letters;
}

/// With ASCII for the full-width forms that East Asian keyboards type.
inline std::string narrowed(std::string_view word) {
  std::string narrow;
  while (!word.empty()) {
    const bool is_wide = utf8_length(word) == 3 && word >= "\uFF01" && word < "\uFF5F";
    narrow += is_wide ? static_cast<char>(' ' + (word[1] & 1) * 64 + (word[2] & 63)) : word[0];
    word.remove_prefix(is_wide ? 3 : 1);
  }
  return narrow;
}

/// The same for "Big cat" and "big cat.", in either width and with either kind of space. Short
/// codes, such as Aa, stay.
inline std::string plain_spelling(std::string_view given) {
  std::string word = narrowed(given);
  if (word.size() < 3) return word;
  std::string plain;
  for (const char c : lower_case(word.substr(0, word.find_last_not_of('.') + 1))) {
    plain += c;
    if (plain.ends_with("\u00A0")) plain.replace(plain.size() - 2, 2, " ");
  }
  return plain;
}

}  // namespace dlpar::detail
