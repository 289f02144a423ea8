#pragma once

#include <map>
#include <string>
#include <vector>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/io/atomic_file.hpp>
#include <dlpar/io/formats/chart.hpp>
#include <dlpar/io/formats/csv/cell_text.hpp>
#include <dlpar/tune/files/search_report.hpp>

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

}  // namespace dlpar::detail

namespace dlpar::io {

DLPAR_INLINE void save_search_csv(const tune::History& history, const std::filesystem::path& path) {
  using namespace detail;
  std::string csv = "trial,bracket,resource,loss,seconds";
  for (const tune::Dimension& side : history.dimensions) csv += ',' + csv_text(side.name);
  csv += ",failure\n";
  for (const auto& [trial, results] : by_trial(history)) {
    for (const tune::Evaluation* result : results) {
      csv += text(trial, ',', result->bracket, ',', result->resource, ',',
                  result->has_failed() ? "" : exact_text(result->loss), ',', result->seconds);
      for (std::size_t i = 0; i < result->point.size(); ++i) {
        const std::string value = history.dimensions[i].text_at(result->point[i]);
        const std::optional<double> number = parse_number<double>(value);
        csv += ',' + (number && detail::is_finite(*number) ? value : csv_text(value));
      }
      csv += ',' + (result->has_failed() ? csv_text(result->failure) : "") + '\n';
    }
  }
  save_text(path, csv);
}

DLPAR_INLINE void save_search_html(const tune::History& history, const std::filesystem::path& path,
                                   std::string_view title) {
  using namespace detail;
  HtmlPage page(title);
  page.paragraph(summary_of(history) + '.');
  page.heading("The best trials");
  page.table(leaders_table(history, 10));
  page.heading("Learning curves");
  page.figure(line_chart(learning_curves(history), "resource of the trial", "loss", Scale::fitted));
  page.heading("Progress");
  page.figure(
      line_chart({progress_curve(history)}, "resource of all trials", "loss", Scale::fitted));

  TextTable failures{{"failure", "trial", "resource"}};
  for (const tune::Evaluation& result : history.evaluations) {
    if (result.has_failed())
      failures.push_back({result.failure, text(result.trial), text(result.resource)});
  }
  if (failures.size() > 1) {
    page.heading("Failures");
    page.table(failures);
  }
  save_text(path, page.html());
}

}  // namespace dlpar::io
