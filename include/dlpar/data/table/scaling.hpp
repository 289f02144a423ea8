// Standardises a column so that no single value, and no rare one, decides its scale.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include <dlpar/data/table/coding.hpp>

namespace dlpar::detail {

/// Squares of differences stay finite up to here.
inline constexpr double largest_scaled = 1e100;

/// The least and the greatest of `sorted`, but for the few values that lie `leap` times as far from
/// the middle as all others, as 1e20 does for "not measured". A long tail has no such leap.
inline std::pair<double, double> tame_range(std::vector<double> sorted, double leap) {
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  const Index count = std::ssize(sorted);
  const double middle = sorted[count / 2];
  std::vector<double> distances;
  distances.reserve(count);
  for (const double value : sorted) distances.push_back(std::abs(value - middle));
  std::sort(distances.begin(), distances.end());
  Index tame = std::min(count, std::max<Index>(count - std::max<Index>(count / 20, 2), 2));
  while (tame < count && distances[tame] <= leap * distances[tame - 1]) ++tame;
  std::erase_if(sorted,
                [&](double value) { return std::abs(value - middle) > distances[tame - 1]; });
  return {sorted.front(), sorted.back()};
}

/// Sets the mean and the scale from `values`, as the bounds leave them.
inline void standardise(ColumnCoding& coding, const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double first = std::clamp(values[0], coding.low, coding.high);
  double sum = 0;
  for (const double value : values) sum += std::clamp(value, coding.low, coding.high) - first;
  coding.mean = first + sum / count;
  coding.scale = 1;
  double squares = 0;
  for (const double value : values) squares += coding.encode(value) * coding.encode(value);
  if (squares / count > 0) coding.scale = std::sqrt(squares / count);
}

/// `values` are those of the training rows that have one.
inline void learn_scale(ColumnCoding& coding, std::vector<double> values) {
  for (double& value : values) value = std::clamp(value, -largest_scaled, largest_scaled);
  std::sort(values.begin(), values.end());
  constexpr double rounding = 4 * std::numeric_limits<double>::epsilon();
  if (values.empty() || values.back() - values[0] <= rounding * std::abs(values[0]) + 1e-100) {
    coding.kind = ColumnKind::unused;
    return;
  }
  coding.fill = values[values.size() / 2];
  const auto [least, greatest] = tame_range(values, 20);
  const double range = greatest - least;
  coding.low = least - range;
  coding.high = greatest + range;
  standardise(coding, values);
  // A column that is nearly always the same has next to no deviation, and would shout when it is
  // not.
  const auto [first, last] = std::equal_range(values.begin(), values.end(), *coding.fill);
  const double usual = static_cast<double>(last - first) / static_cast<double>(values.size());
  if (usual > 0.9) coding.scale = std::max(coding.scale, range);
}

}  // namespace dlpar::detail
