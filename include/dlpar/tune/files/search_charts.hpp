// The figures on the page of a search.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <dlpar/io/formats/chart/line_chart.hpp>
#include <dlpar/tune/history.hpp>

namespace dlpar::detail {

/// Each trial's, from its first rung.
inline std::map<Index, std::vector<const tune::Evaluation*>> by_trial(
    const tune::History& history) {
  std::map<Index, std::vector<const tune::Evaluation*>> trials;
  for (const tune::Evaluation& result : history.evaluations)
    trials[result.trial].push_back(&result);
  return trials;
}

/// The best five in colour, over all the others in grey.
inline std::vector<Curve> learning_curves(const tune::History& history) {
  constexpr Index coloured = 5;
  constexpr Index most = 2000;
  auto trials = by_trial(history);
  std::vector<Curve> curves;
  for (const tune::Evaluation& leader : history.leaders(most)) {
    Curve curve{.name = text("trial ", leader.trial), .is_faint = std::ssize(curves) >= coloured};
    for (const tune::Evaluation* result : trials[leader.trial]) {
      if (!result->has_failed())
        curve.points.push_back({static_cast<double>(result->resource), result->loss});
    }
    if (!curve.points.empty()) curves.push_back(std::move(curve));
  }
  return curves;
}

/// The least loss so far, against all the resource so far.
inline Curve progress_curve(const tune::History& history) {
  Curve curve{"the least loss so far"};
  double spent = 0;
  for (const tune::Evaluation& result : history.evaluations) {
    spent += static_cast<double>(history.cost_of(result));
    if (!result.has_failed() && (curve.points.empty() || result.loss < curve.points.back()[1]))
      curve.points.push_back({spent, result.loss});
  }
  if (!curve.points.empty() && curve.points.back()[0] < spent)
    curve.points.push_back({spent, curve.points.back()[1]});
  return curve;
}

inline ChartAxis setting_axis(const tune::Dimension& side) {
  using Kind = tune::Dimension::Kind;
  if (side.kind == Kind::log_uniform) return logarithmic_axis(side.name, side.low, side.high);
  if (side.kind == Kind::uniform || (side.kind == Kind::integer && side.high - side.low > 6))
    return linear_axis(side.name, side.low, side.high);
  ChartAxis axis{side.name, side.low - 0.5, side.high + 0.5};
  for (Index step = 0; step <= static_cast<Index>(side.high - side.low); ++step) {
    const double value = side.low + static_cast<double>(step);
    axis.ticks.push_back({value, side.text_at(side.coordinate_of(value))});
  }
  return axis;
}

/// A dot for each trial, at its least loss. One that has trained for longer is darker.
class TrialDots {
 public:
  explicit TrialDots(const tune::History& history) {
    constexpr std::size_t most = 1000;  // of the best, and as many again that stand for the others
    const std::vector<tune::Evaluation> all = history.leaders(tune::Schedule::trial_limit);
    for (std::size_t i = 0; i < all.size(); i += i < most ? 1 : all.size() / most)
      best_.push_back(all[i]);
    std::vector<double> losses;
    for (const tune::Evaluation& trial : best_) {
      resources_.insert(trial.resource);
      if (!trial.has_failed()) losses.push_back(trial.loss);
    }
    loss_ = axis_for_the_least("loss", losses);
  }

  /// A panel for each, three in a row.
  std::string against_settings(const std::vector<tune::Dimension>& space) const {
    constexpr std::size_t columns = 3;
    constexpr double width = Drawing::width / columns;
    constexpr double height = 240;
    Drawing drawing;
    double top = 0;
    for (std::size_t d = 0; d < space.size(); ++d) {
      const double left = width * static_cast<double>(d % columns);
      if (d > 0 && d % columns == 0) top += height;
      const Plot plot{setting_axis(space[d]), loss_,    left + 56,
                      left + width - 16,      top + 34, top + height - 46};
      draw(drawing, plot,
           [&](const tune::Evaluation& trial) { return space[d].value_at(trial.point[d]); });
    }
    return with_legend(drawing, top + height + 8);
  }

  /// In `unit`s of a member of the footprint. The line joins the trials that no lighter one beats.
  std::string against(double tune::Footprint::* member, const std::string& name, double unit,
                      double limit) const {
    const auto x_of = [&](const tune::Evaluation& trial) { return trial.footprint.*member / unit; };
    std::vector<double> xs;
    xs.reserve(best_.size());
    for (const tune::Evaluation& trial : best_) xs.push_back(x_of(trial));
    if (xs.empty()) return "";
    const auto [least, most] = std::ranges::minmax(xs);
    const bool shows_limit = limit > 0 && limit / unit < 4 * most;
    const Plot plot{linear_axis(name, least, shows_limit ? limit / unit : most), loss_};

    Drawing drawing;
    std::vector<std::array<double, 2>> front;
    for (const tune::Evaluation& trial : best_) {
      const double x = plot.across(x_of(trial));
      if (is_off(trial) || (!front.empty() && x >= front.back()[0])) continue;
      if (!front.empty()) front.push_back({front.back()[0], plot.down(trial.loss)});
      front.push_back({x, plot.down(trial.loss)});
    }
    drawing.line(front, Drawing::colour(1), 2);
    if (shows_limit) {
      const double x = plot.across(limit / unit);
      drawing.line({{x, plot.top}, {x, plot.bottom}}, Drawing::colour(3), 1);
      drawing.label(x, plot.top - 14, "middle", "budget");
    }
    draw(drawing, plot, x_of);
    return with_legend(drawing, plot.bottom + 56);
  }

 private:
  bool is_off(const tune::Evaluation& trial) const {
    return trial.has_failed() || trial.loss > loss_.high;
  }

  /// The five greatest resources have shades of their own.
  static constexpr std::array shades{"#0b2540", "#1f6fb2", "#5fa8d8", "#9cc5b4", "#c9c9a6"};

  const char* shade_of(Index resource) const {
    const auto greater = std::distance(resources_.upper_bound(resource), resources_.end());
    return shades.at(std::min<std::size_t>(greater, shades.size() - 1));
  }

  void draw(Drawing& drawing, const Plot& plot,
            FunctionRef<double(const tune::Evaluation&)> x_of) const {
    plot.draw_axes(drawing);
    for (std::size_t place = best_.size(); place-- > 0;) {  // The best come on top.
      const tune::Evaluation& trial = best_[place];
      const std::string tip =
          text("trial ", trial.trial, ": ", trial.has_failed() ? "failed" : rounded(trial.loss));
      const char* shade = shade_of(trial.resource);
      const double x = plot.across(x_of(trial));
      if (is_off(trial)) {
        drawing.dot(x, plot.top - 6, 2.5, "white", trial.has_failed() ? Drawing::colour(3) : shade,
                    tip);
      } else {
        drawing.dot(x, plot.down(trial.loss), 3, shade, "none", tip);
      }
    }
  }

  std::string with_legend(Drawing& drawing, double y) const {
    std::size_t place = 0;
    for (auto resource = resources_.rbegin();
         resource != resources_.rend() && place < shades.size(); ++resource) {
      const bool has_rest = place + 1 == shades.size() && resources_.size() > shades.size();
      drawing.legend(56 + 150 * static_cast<double>(place++), y, shade_of(*resource),
                     text("resource ", *resource, has_rest ? " or less" : ""));
    }
    return drawing.svg(y + 8);
  }

  std::vector<tune::Evaluation> best_;
  std::set<Index> resources_;
  ChartAxis loss_;
};

}  // namespace dlpar::detail
