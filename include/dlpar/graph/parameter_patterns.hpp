// Picks parameters by name, as `ParameterOptions` describes.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include <dlpar/graph/parameter_options.hpp>

namespace dlpar::detail {

/// Whether `pattern` covers `name` up to its end or to a dot.
inline bool fits(std::string_view pattern, std::string_view name) {
  const std::size_t star = pattern.find('*');
  if (!name.starts_with(pattern.substr(0, star))) return false;
  if (star == std::string_view::npos)
    return name.size() == pattern.size() || name[pattern.size()] == '.';
  const std::size_t rest = std::min(pattern.find_first_not_of('*', star), pattern.size());
  for (std::size_t skipped = star; skipped <= name.size(); ++skipped) {
    if (fits(pattern.substr(rest), name.substr(skipped))) return true;
  }
  return false;
}

inline std::string_view without_negation(std::string_view pattern) {
  return pattern.substr(pattern.starts_with('!') ? 1 : 0);
}

/// A tied weight has several names.
inline bool is_picked(std::span<const std::string> patterns,
                      std::span<const std::string_view> names) {
  bool picked = false;
  for (const std::string& pattern : patterns) {
    for (const std::string_view name : names) {
      if (fits(without_negation(pattern), name)) picked = !pattern.starts_with('!');
    }
  }
  return picked;
}

}  // namespace dlpar::detail
