#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/io/formats/chart/drawing.hpp>

namespace dlpar::detail {

struct ChartAxis {
  struct Tick {
    double value;
    std::string label;
  };

  std::string name;
  double low = 0;
  double high = 1;
  bool is_logarithmic = false;
  std::vector<Tick> ticks = {};

  /// From 0 at `low` to 1 at `high`.
  double share_at(double value) const {
    if (!is_logarithmic) return (value - low) / (high - low);
    return (std::log(value) - std::log(low)) / (std::log(high) - std::log(low));
  }
};

/// 1, 2 or 5 times a power of ten, which divides `range` into at most six.
inline double tick_distance(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 6)));
  for (const double factor : {1, 2, 5}) {
    if (6 * factor * power >= range) return factor * power;
  }
  return 10 * power;
}

/// Keeps sums and differences finite.
inline double drawable(double value) { return std::clamp(value, -1e300, 1e300); }

/// Widened to round numbers.
inline ChartAxis linear_axis(std::string name, double low, double high) {
  low = drawable(low);
  high = std::max(drawable(high), low + 1e-9 + 1e-4 * std::abs(low));
  const double tick = tick_distance(high - low);
  const double first = std::floor(low / tick);
  const auto count = static_cast<int>(std::ceil(high / tick) - first);
  ChartAxis axis{std::move(name), first * tick, (first + count) * tick};
  for (int i = 0; i <= count; ++i)
    axis.ticks.push_back({(first + i) * tick, text((first + i) * tick)});
  return axis;
}

/// Linear if the ends are near each other, or not positive.
inline ChartAxis logarithmic_axis(std::string name, double low, double high) {
  if (low < 1e-300 || high < 5 * low) return linear_axis(std::move(name), low, high);
  ChartAxis axis{std::move(name), drawable(low), std::max(drawable(high), 5 * drawable(low)), true};
  const auto first = static_cast<int>(std::floor(std::log10(axis.low)));
  const auto last = static_cast<int>(std::floor(std::log10(axis.high)));
  if (last - first > 2) {
    for (auto power = static_cast<int>(std::ceil(std::log10(axis.low))); power <= last;
         power += (last - first) / 8 + 1)
      axis.ticks.push_back({std::pow(10, power), text(std::pow(10, power))});
    return axis;
  }
  // A short one is widened to round numbers.
  for (int power = first - 1; power <= last + 1; ++power) {
    for (const int factor : {1, 2, 3, 5}) {
      const double value = factor * std::pow(10, power);
      if (value <= axis.low) axis.ticks.clear();
      if (axis.ticks.empty() || axis.ticks.back().value < axis.high)
        axis.ticks.push_back({value, text(value)});
    }
  }
  axis.low = axis.ticks.front().value;
  axis.high = axis.ticks.back().value;
  return axis;
}

/// For losses, where the least matter. It ends at most three times as far above the least as the
/// median is, so that no poor result flattens the rest.
inline ChartAxis axis_for_the_least(std::string name, std::vector<double> values) {
  if (values.empty()) return linear_axis(std::move(name), 0, 1);
  std::sort(values.begin(), values.end());
  const double least = drawable(values[0]);
  const auto above_least = std::upper_bound(values.begin(), values.end() - 1, values[0]);
  const double middle = drawable(std::max(values[values.size() / 2], *above_least));
  const double most =
      *(std::upper_bound(values.begin() + 1, values.end(), least + 3 * (middle - least)) - 1);
  return logarithmic_axis(std::move(name), least, most);
}

/// Two axes at a place in a drawing.
struct Plot {
  ChartAxis x;
  ChartAxis y;
  double left = 56;
  double right = Drawing::width - 30;
  double top = 30;
  double bottom = 300;

  double across(double value) const { return std::lerp(left, right, x.share_at(drawable(value))); }
  double down(double value) const {
    return std::lerp(bottom, top, std::clamp(y.share_at(drawable(value)), 0.0, 1e3));
  }

  void draw_axes(Drawing& drawing) const {
    constexpr double half_letter = 3.4;
    for (const auto& [value, label] : y.ticks) {
      drawing.line({{left, down(value)}, {right, down(value)}}, "#dde3e9", 1);
      drawing.label(left - 8, down(value) + 4, "end", label);
    }
    drawing.line({{left, bottom}, {right, bottom}}, "#dde3e9", 1);
    double taken = 0;
    for (const auto& [value, label] : x.ticks) {
      const double half = half_letter * static_cast<double>(label.size());
      if (across(value) - half < taken) continue;
      drawing.line({{across(value), bottom}, {across(value), bottom + 5}}, "#b4bec8", 1);
      drawing.label(across(value), bottom + 18, "middle", label);
      taken = across(value) + half + 8;
    }
    drawing.label(left - 36, top - 14, "start", y.name);
    drawing.label(std::midpoint(left, right), bottom + 36, "middle", x.name);
  }
};

}  // namespace dlpar::detail
