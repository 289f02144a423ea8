#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/io/formats/chart/drawing.hpp>

namespace dlpar::detail {

struct Bar {
  std::string name;
  std::vector<double> parts;

  double total() const {
    double sum = 0;
    for (const double part : parts) sum += part;
    return sum;
  }
};

/// A row for each bar, with its parts end to end.
inline std::string bar_chart(const std::vector<Bar>& bars, const std::vector<std::string>& parts,
                             std::string_view unit) {
  constexpr double letter = 6.6;
  double longest = 1e-300;
  double left = 0;
  for (const Bar& bar : bars) {
    longest = std::max(longest, bar.total());
    left = std::clamp(16 + letter * static_cast<double>(bar.name.size()), left, 400.0);
  }
  const double room = Drawing::width - left - 90;
  Drawing drawing;
  double y = Drawing::legend_line;
  for (std::size_t i = 0; i < parts.size(); ++i)
    drawing.legend(left + 160 * static_cast<double>(i), y, Drawing::colour(i), parts[i]);
  for (const Bar& bar : bars) {
    drawing.label(left - 8, y += 20, "end", bar.name);
    double x = left;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const double length = std::max(bar.parts[i], 0.0) / longest * room;
      drawing.box(x, y - 12, length, 15, Drawing::colour(i),
                  text(bar.name, ", ", parts[i], ": ", rounded(bar.parts[i]), ' ', unit));
      x += length;
    }
    drawing.label(x + 6, y, "start", text(rounded(bar.total()), ' ', unit));
  }
  return drawing.svg(y + 10);
}

}  // namespace dlpar::detail
