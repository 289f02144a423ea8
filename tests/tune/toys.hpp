// Trials that take no time.
#pragma once

#include <cmath>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include <dlpar/tune.hpp>

namespace dlpar::test {

struct Place {
  double x = 0;
};

inline tune::Space<Place> line() { return {tune::uniform("x", &Place::x, 0, 1)}; }

/// Its loss depends on every unit, so a trial that has lost or repeated one is found out.
struct Toy {
  double x = 0;
  Index* units_trained = nullptr;
  Index had = 0;
  double noise = 0;

  double train_to(Index resource) {
    if (units_trained != nullptr) *units_trained += resource - had;
    for (; had < resource; ++had) noise = std::sin(1000 * x + 3 * noise);
    return std::abs(x - 0.6) + (2 + noise) / static_cast<double>(10 * had);
  }
};

inline constexpr auto make_toy = [](const Place& at) { return Toy{at.x}; };

/// By trial and resource, and without the times.
inline auto results_of(const tune::History& history) {
  std::map<std::pair<Index, Index>, std::pair<double, tune::Point>> results;
  for (const tune::Evaluation& one : history.evaluations)
    results[{one.trial, one.resource}] = {one.loss, one.point};
  return results;
}

inline bool contains(const std::string& text, std::string_view words) {
  return text.find(words) != std::string::npos;
}

}  // namespace dlpar::test
