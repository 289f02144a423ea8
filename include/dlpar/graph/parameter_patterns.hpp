// Picks parameters by name, as `ParameterOptions` describes.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include <dlpar/graph/layer_info.hpp>
#include <dlpar/train/options.hpp>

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

inline bool is_picked(std::span<const std::string> patterns, std::string_view name) {
  bool picked = false;
  for (const std::string& pattern : patterns) {
    if (fits(without_negation(pattern), name)) picked = !pattern.starts_with('!');
  }
  return picked;
}

inline bool decays(const ParameterOptions& options, std::string_view name, const Shape& shape) {
  return (options.decays_biases || shape.rank() > 1) && !is_picked(options.without_decay, name);
}

/// Freezes what is to be frozen, and refuses a pattern that fits nothing: it is likely a typo.
inline void apply_patterns(const ParameterOptions& options, std::span<LayerInfo> layers) {
  std::vector<std::string> names;
  for (LayerInfo& layer : layers) {
    for (ParameterSpec& spec : layer.parameters) {
      if (is_picked(options.frozen, names.emplace_back(layer.name_of(spec))))
        spec.change = Change::never;
    }
  }
  for (const auto* patterns : {&options.frozen, &options.without_decay}) {
    for (const std::string& pattern : *patterns) {
      const auto is_meant = [&](const std::string& name) {
        return fits(without_negation(pattern), name);
      };
      if (pattern == "*" || std::any_of(names.begin(), names.end(), is_meant)) continue;
      throw Error(
          text("no parameter fits the pattern ", pattern,
               names.empty() ? "" : text("; they go from ", names.front(), " to ", names.back())));
    }
  }
}

}  // namespace dlpar::detail
