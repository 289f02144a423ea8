#pragma once

#include <span>
#include <string>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/graph/layer.hpp>

namespace dlpar::detail {

inline void check_weights(const char* name, std::span<const double> weights, const Shape& output) {
  if (std::ssize(weights) != features_of(output))
    throw ShapeError(text(name, " has ", weights.size(), " numbers, but an output of ", output,
                          " has ", features_of(output), " classes"));
  for (const double weight : weights) {
    if (!is_finite(weight) || weight < 0)
      throw Error(text(name, " must be finite and not negative, not ", weight));
  }
}

/// Nothing if there are none.
inline std::string words_for_weights(const char* heading, std::span<const double> weights) {
  std::string words;
  for (const double weight : weights) words += (words.empty() ? heading : ",") + exact_text(weight);
  return words;
}

}  // namespace dlpar::detail
