// Line and bar charts as SVG, for an `HtmlPage`.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/io/formats/html.hpp>

namespace dlpar::detail {

class Drawing {
 public:
  static constexpr double width = 860;
  static constexpr double legend_line = 18;

  static const char* colour(std::size_t number) {
    constexpr std::array colours{"#1f4e79", "#e08214", "#2a9d8f", "#a23b72", "#7aa6c2", "#6b6b2a"};
    return colours.at(number % colours.size());
  }

  void label(double x, double y, const char* anchor, std::string_view words) {
    svg_ += text("<text x='", x, "' y='", y, "' text-anchor='", anchor, "'>", html_text(words),
                 "</text>\n");
  }

  void box(double x, double y, double across, double down, const char* fill,
           std::string_view tip = "") {
    svg_ += text("<rect x='", x, "' y='", y, "' width='", across, "' height='", down, "' fill='",
                 fill, "'><title>", html_text(tip), "</title></rect>\n");
  }

  void line(const std::vector<std::array<double, 2>>& points, const char* stroke,
            double thickness) {
    svg_ +=
        text("<polyline fill='none' stroke='", stroke, "' stroke-width='", thickness, "' points='");
    for (const auto& [x, y] : points) svg_ += text(x, ',', y, ' ');
    svg_ += "'/>\n";
  }

  /// What `draw` draws above `top` is cut off.
  void below(double top, FunctionRef<void()> draw) {
    svg_ += text("<clipPath id='plot'><rect y='", top, "' width='", width,
                 "' height='1000'/></clipPath><g clip-path='url(#plot)'>\n");
    draw();
    svg_ += "</g>\n";
  }

  void legend(double x, double y, std::size_t number, std::string_view words) {
    box(x, y - 10, 11, 11, colour(number));
    label(x + 16, y, "start", words);
  }

  std::string svg(double height) const {
    return text("<svg role='img' viewBox='0 0 ", width, ' ', height, "'>\n", svg_, "</svg>");
  }

 private:
  std::string svg_;
};

struct Curve {
  std::string name;
  std::vector<std::array<double, 2>> points = {};  ///< x is positive.
  bool is_faint = false;                           ///< Grey, and not in the legend.
};

enum class Scale : std::uint8_t { from_zero, fitted };

/// 1, 2 or 5 times a power of ten, which divides `range` into at most six.
inline double tick_distance(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 6)));
  for (const double factor : {1, 2, 5}) {
    if (6 * factor * power >= range) return factor * power;
  }
  return 10 * power;
}

/// The ends of a y axis. It holds all curves that are not faint, and nine in ten of all points.
inline std::array<double, 2> extent_of(const std::vector<Curve>& curves, Scale scale) {
  constexpr double limit = 1e300;
  std::vector<double> ys;
  double highest = -limit;
  for (const Curve& curve : curves) {
    for (const auto& [x, y] : curve.points) {
      ys.push_back(std::clamp(y, -limit, limit));
      if (!curve.is_faint) highest = std::max(highest, ys.back());
    }
  }
  std::sort(ys.begin(), ys.end());
  const double lowest = scale == Scale::fitted ? ys[0] : 0;
  return {lowest,
          std::max({highest, ys[ys.size() * 9 / 10], lowest + 1e-9 + 1e-4 * std::abs(lowest)})};
}

/// The x axis is logarithmic.
inline std::string line_chart(const std::vector<Curve>& curves, std::string_view x_name,
                              std::string_view y_name, Scale scale = Scale::from_zero) {
  std::vector<double> xs;
  for (const Curve& curve : curves) {
    for (const auto& [x, y] : curve.points) xs.push_back(x);
  }
  if (xs.empty()) return "";
  std::sort(xs.begin(), xs.end());
  constexpr double left = 50;
  constexpr double right = Drawing::width - 30;
  constexpr double top = 30;
  constexpr double bottom = 300;
  const std::array extent = extent_of(curves, scale);
  const double tick = tick_distance(extent[1] - extent[0]);
  const double first_tick = std::floor(extent[0] / tick);
  const auto ticks = static_cast<int>(std::ceil(extent[1] / tick) - first_tick);
  const double octaves = std::max(std::log2(xs.back() / xs.front()), 1.0);
  const auto across = [&](double x) {
    return std::lerp(left, right, std::log2(x / xs[0]) / octaves);
  };
  const auto down = [&](double y) {
    return std::lerp(bottom, top, std::clamp((y / tick - first_tick) / ticks, 0.0, 1e3));
  };

  Drawing drawing;
  for (int i = 0; i <= ticks; ++i) {
    const double y = (first_tick + i) * tick;
    drawing.line({{left, down(y)}, {right, down(y)}}, "#dde3e9", 1);
    drawing.label(left - 8, down(y) + 4, "end", text(y));
  }
  constexpr double room_for_label = 36;
  double labelled = -room_for_label;
  for (const double x : xs) {
    if (across(x) - labelled < room_for_label) continue;
    drawing.label(labelled = across(x), bottom + 18, "middle", text(x));
  }
  drawing.label(left - 30, top - 14, "start", y_name);
  drawing.label(right, bottom + 36, "end", x_name);

  const auto trace = [&](const Curve& curve, const char* colour, double thickness) {
    std::vector<std::array<double, 2>> points;
    for (const auto& [x, y] : curve.points) {
      points.push_back({across(x), down(y)});
      drawing.box(across(x) - 1.5 * thickness, down(y) - 1.5 * thickness, 3 * thickness,
                  3 * thickness, colour, text(curve.name, ": ", rounded(y), " at ", x));
    }
    drawing.line(points, colour, thickness);
  };
  drawing.below(top - 3, [&] {
    for (const Curve& curve : curves) {
      if (curve.is_faint) trace(curve, "#b4bec8", 1);
    }
  });
  double y = bottom + 22;
  for (std::size_t i = 0; i < curves.size(); ++i) {
    if (curves[i].is_faint) continue;
    trace(curves[i], Drawing::colour(i), 2);
    drawing.legend(left, y += Drawing::legend_line, i, curves[i].name);
  }
  return drawing.svg(y + 8);
}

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
    drawing.legend(left + 160 * static_cast<double>(i), y, i, parts[i]);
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
