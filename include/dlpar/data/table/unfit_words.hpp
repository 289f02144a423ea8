// Words that are no categories, since new rows would have others.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>

#include <dlpar/core/error.hpp>
#include <dlpar/core/lower_case.hpp>

namespace dlpar::detail {

inline constexpr Index max_categories = 1000;

/// Such as 2024-05-17, 5/17/24 and 17.05.2024, whatever follows, and 12:30.
constexpr bool is_numeric_date(std::string_view word) {
  const auto skip_digits = [&](std::size_t most) {
    const std::size_t count = std::min(word.find_first_not_of("0123456789"), word.size());
    word.remove_prefix(count);
    return count > 0 && count <= most;
  };
  if (!skip_digits(4) || word.find_first_of("-/.:") != 0) return false;
  const char mark = word[0];
  word.remove_prefix(1);
  if (!skip_digits(2)) return false;
  if (mark == ':') return true;
  if (!word.starts_with(mark)) return false;
  word.remove_prefix(1);
  return skip_digits(4);
}

/// Such as 17-May-24 and May 17, 2024.
inline bool is_worded_date(std::string_view word) {
  constexpr std::string_view months =
      " january february march april may june july august september october november december";
  constexpr std::string_view others = "0123456789 ,.-/";
  if (std::count_if(word.begin(), word.end(), [](char c) { return c >= '0' && c <= '9'; }) < 3)
    return false;
  word.remove_prefix(std::min(word.find_first_not_of(others), word.size()));
  const std::string letters = lower_case(word.substr(0, word.find_first_of(others)));
  return letters.size() >= 3 && months.find(' ' + letters) != std::string_view::npos;
}

/// What a column holds that has each of these words so many times. Empty if they are categories.
inline std::string unfit_content(const std::map<std::string, Index>& counts) {
  const Index kinds = std::ssize(counts);
  Index cells = 0;
  Index dates = 0;
  Index figures = 0;
  for (const auto& [word, rows] : counts) {
    cells += rows;
    if (is_numeric_date(word) || is_worded_date(word)) ++dates;
    if (word.find_first_of("0123456789") == word.find_first_not_of("+-($")) ++figures;
  }
  if (2 * dates > kinds) return "dates or times";
  if (kinds > 20 && 10 * figures > 9 * kinds) return "figures that are not plain numbers";
  if ((kinds >= 20 && 10 * kinds >= 9 * cells) || (kinds > 100 && 2 * kinds > cells) ||
      kinds > max_categories) {
    return text("identifiers or free text, ", kinds, " different values in ", cells, " rows");
  }
  return "";
}

}  // namespace dlpar::detail
