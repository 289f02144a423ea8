// Shapes and words as SVG, for an `HtmlPage`.
#pragma once

#include <array>
#include <string>
#include <string_view>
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

  void dot(double x, double y, double radius, const char* fill, const char* stroke,
           std::string_view tip) {
    svg_ += text("<circle cx='", x, "' cy='", y, "' r='", radius, "' fill='", fill, "' stroke='",
                 stroke, "'><title>", html_text(tip), "</title></circle>\n");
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

  void legend(double x, double y, const char* fill, std::string_view words) {
    box(x, y - 10, 11, 11, fill);
    label(x + 16, y, "start", words);
  }

  std::string svg(double height) const {
    return text("<svg role='img' viewBox='0 0 ", width, ' ', height, "'>\n", svg_, "</svg>");
  }

 private:
  std::string svg_;
};

}  // namespace dlpar::detail
