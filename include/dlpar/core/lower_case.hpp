#pragma once

#include <string>
#include <string_view>

namespace dlpar::detail {

/// Of ASCII letters only, whatever the locale.
inline std::string lower_case(std::string_view word) {
  std::string lower(word);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

}  // namespace dlpar::detail
