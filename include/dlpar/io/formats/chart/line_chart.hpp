#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/io/formats/chart/axis.hpp>

namespace dlpar::detail {

struct Curve {
  std::string name;
  std::vector<std::array<double, 2>> points = {};  ///< x is positive.
  bool is_faint = false;                           ///< Grey, and not in the legend.
};

enum class Scale : std::uint8_t { from_zero, for_the_least };

/// The x axis is logarithmic.
inline std::string line_chart(const std::vector<Curve>& curves, const std::string& x_name,
                              const std::string& y_name, Scale scale = Scale::from_zero) {
  std::set<double> xs;
  std::vector<double> ys;
  for (const Curve& curve : curves) {
    for (const auto& [x, y] : curve.points) {
      xs.insert(x);
      ys.push_back(y);
    }
  }
  if (xs.empty()) return "";
  Plot plot{{x_name, *xs.begin(), std::max(*xs.rbegin(), 2 * *xs.begin()), true},
            scale == Scale::from_zero ? linear_axis(y_name, 0, std::ranges::max(ys))
                                      : axis_for_the_least(y_name, ys)};
  for (const double x : xs) plot.x.ticks.push_back({x, text(x)});
  Drawing drawing;
  plot.draw_axes(drawing);

  const auto trace = [&](const Curve& curve, const char* colour, double thickness) {
    std::vector<std::array<double, 2>> points;
    for (const auto& [x, y] : curve.points) {
      points.push_back({plot.across(x), plot.down(y)});
      drawing.dot(plot.across(x), plot.down(y), 1.5 * thickness, colour, "none",
                  text(curve.name, ": ", rounded(y), " at ", x));
    }
    drawing.line(points, colour, thickness);
  };
  drawing.below(plot.top - 3, [&] {
    for (const Curve& curve : curves) {
      if (curve.is_faint) trace(curve, "#b4bec8", 1);
    }
    for (std::size_t i = curves.size(); i-- > 0;) {
      if (!curves[i].is_faint) trace(curves[i], Drawing::colour(i), 2);
    }
  });
  double y = plot.bottom + 22;
  for (std::size_t i = 0; i < curves.size(); ++i) {
    if (!curves[i].is_faint)
      drawing.legend(plot.left, y += Drawing::legend_line, Drawing::colour(i), curves[i].name);
  }
  return drawing.svg(std::max(y, plot.bottom + 36) + 8);
}

}  // namespace dlpar::detail
