#pragma once

#include <cmath>
#include <string>
#include <vector>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/io/atomic_file.hpp>
#include <dlpar/io/formats/csv/cell_text.hpp>
#include <dlpar/tune/files/search_charts.hpp>
#include <dlpar/tune/files/search_report.hpp>

namespace dlpar::io {

DLPAR_INLINE void save_search_csv(const tune::History& history, const std::filesystem::path& path) {
  using namespace detail;
  std::string csv = "trial,bracket,resource,loss,seconds";
  for (const tune::Dimension& side : history.dimensions) csv += ',' + csv_text(side.name);
  csv += history.has_budget() ? ",latency,memory_bytes,failure\n" : ",failure\n";
  for (const auto& [trial, results] : by_trial(history)) {
    for (const tune::Evaluation* result : results) {
      csv += text(trial, ',', result->bracket, ',', result->resource, ',',
                  result->has_failed() ? "" : exact_text(result->loss), ',', result->seconds);
      for (std::size_t i = 0; i < result->point.size(); ++i) {
        const std::string value = history.dimensions[i].text_at(result->point[i]);
        const std::optional<double> number = parse_number<double>(value);
        csv += ',' + (number && detail::is_finite(*number) ? value : csv_text(value));
      }
      if (history.has_budget())
        csv += text(',', exact_text(result->footprint.seconds), ',',
                    std::llround(result->footprint.memory_bytes));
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
  const TrialDots dots(history);
  if (history.has_budget()) {
    page.heading("Loss against the budget");
    page.paragraph(text("The budget is ", describe(history.budget), " for ", history.budget_use,
                        ". Latency and memory are predicted, not measured. The line joins the "
                        "trials that no lighter one beats."));
    page.figure(
        dots.against(&tune::Footprint::seconds, "latency, ms", 1e-3, history.budget.seconds));
    page.figure(dots.against(&tune::Footprint::memory_bytes, "memory, MB", 1e6,
                             history.budget.memory_bytes));
  }
  page.heading("Learning curves");
  page.paragraph(
      "Results far above the median are cut off, so that the good ones can be told apart.");
  page.figure(
      line_chart(learning_curves(history), "resource of the trial", "loss", Scale::for_the_least));
  page.heading("Loss against each setting");
  page.paragraph(
      "Each dot is a trial at its best. Rings along the top are those that lie above the chart, in "
      "red if they failed.");
  page.figure(dots.against_settings(history.dimensions));
  page.heading("Progress");
  page.figure(line_chart({progress_curve(history)}, "resource of all trials", "loss",
                         Scale::for_the_least));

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
