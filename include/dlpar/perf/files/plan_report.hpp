// The planner's findings as a table, as JSON and as a page.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/io/formats/chart.hpp>
#include <dlpar/io/formats/json_text.hpp>
#include <dlpar/perf/planner.hpp>

namespace dlpar::io {

struct PlanReport {
  struct Curve {
    std::string name;
    std::vector<perf::Choice> choices;
  };

  std::string title;
  perf::Device device;
  std::vector<perf::Choice> rows = {};
  std::vector<Curve> rivals = {};  ///< Only drawn, beside the rows' own speed-ups.
  std::vector<std::string> notes = {};
  std::vector<std::string> warnings = {};
  // Of a whole run. Without samples, there is none.
  Index samples = 0;
  Index epochs = 1;

  std::string table() const;
  /// {"rows": [{"workers": 1, "step_seconds": ...}, ...], "notes": [...], "warnings": [...]}
  std::string json() const;
  std::string html() const;
};

}  // namespace dlpar::io

namespace dlpar::detail {

inline TextTable cells_of(const io::PlanReport& report) {
  TextTable cells{{"plan", "workers", "batch", "step ms", "waiting ms", "speed-up", "efficiency",
                   "MB sent", "MB held"}};
  const bool has_energy = report.samples > 0 && report.device.watts > 0;
  const bool has_price = report.samples > 0 && report.device.price_per_hour > 0;
  if (report.samples > 0) cells[0].emplace_back("hours");
  if (has_energy) cells[0].emplace_back("kWh");
  if (has_price) cells[0].emplace_back("price");
  for (const perf::Choice& row : report.rows) {
    const perf::Prediction& step = row.step;
    const perf::RunCost run = cost_of_run(step, report.device, report.samples, report.epochs);
    std::vector<std::string>& line = cells.emplace_back();
    line = {row.name,
            text(step.workers),
            text(step.batch),
            rounded(1e3 * step.step_seconds),
            rounded(1e3 * step.waiting_seconds()),
            rounded(row.speedup),
            rounded(100 * row.efficiency()) + " %",
            rounded(step.sent_bytes / 1e6),
            rounded(step.memory_bytes / 1e6)};
    if (report.samples > 0) line.push_back(rounded(run.seconds / 3600));
    if (has_energy) line.push_back(rounded(run.kilowatt_hours));
    if (has_price) line.push_back(rounded(run.price));
  }
  return cells;
}

inline std::string json_list(const std::vector<std::string>& items,
                             std::string (*spell)(std::string_view)) {
  std::string list;
  for (const std::string& item : items) list += (list.empty() ? "" : ", ") + spell(item);
  return '[' + list + ']';
}

/// The best for each number of workers.
inline Curve speedups(std::string name, const std::vector<perf::Choice>& choices) {
  std::map<int, double> best;
  for (const perf::Choice& choice : choices)
    best[choice.job.workers] = std::max(best[choice.job.workers], choice.speedup);
  Curve curve{std::move(name)};
  for (const auto& [workers, speedup] : best)
    curve.points.push_back({static_cast<double>(workers), speedup});
  return curve;
}

inline void add_layers(HtmlPage& page, const perf::Choice& choice) {
  page.heading("Each layer");
  page.paragraph(text("On one of ", choice.job.workers, " workers, under the plan ", choice.name,
                      ". A layer includes those that are fused with it. Its communication may be "
                      "hidden behind other layers."));
  std::vector<Bar> bars;
  TextTable cells{{"layer", "GFLOP", "MB moved", "forward ms", "backward ms", "communication ms"}};
  for (const perf::LayerCost& layer : choice.step.layers) {
    bars.push_back({layer.name,
                    {1e3 * layer.forward_seconds, 1e3 * layer.backward_seconds,
                     1e3 * layer.communication_seconds}});
    cells.push_back({layer.name, rounded(layer.flops / 1e9), rounded(layer.bytes / 1e6)});
    for (const double part : bars.back().parts) cells.back().push_back(rounded(part));
  }
  page.figure(bar_chart(bars, {"forward", "backward and update", "communication"}, "ms"));
  page.table(cells);
}

}  // namespace dlpar::detail

namespace dlpar::io {

inline std::string PlanReport::table() const {
  using detail::without_controls;
  std::string lines = without_controls(title) + "\n\n";
  for (const std::string& row : detail::aligned(detail::cells_of(*this))) lines += row + '\n';
  lines += '\n';
  for (const std::string& note : notes) lines += without_controls(note) + '\n';
  for (const std::string& warning : warnings)
    lines += "Warning: " + without_controls(warning) + '\n';
  return lines;
}

inline std::string PlanReport::json() const {
  using detail::json_string;
  using detail::text;
  std::string objects;
  for (const perf::Choice& row : rows) {
    const perf::Prediction& step = row.step;
    objects += text(objects.empty() ? "" : ", ", "{\"workers\": ", step.workers,
                    ", \"plan\": ", json_string(row.name), ", \"batch\": ", step.batch,
                    ", \"micro_batches\": ", row.job.micro_batches);
    const auto add = [&](const char* key, double value) {
      objects +=
          text(", \"", key, "\": ", detail::is_finite(value) ? detail::exact_text(value) : "null");
    };
    add("step_seconds", step.step_seconds);
    add("speedup", row.speedup);
    add("efficiency", row.efficiency());
    add("compute_seconds", step.compute_seconds);
    add("communication_seconds", step.communication_seconds);
    add("waiting_seconds", step.waiting_seconds());
    add("sent_bytes", step.sent_bytes);
    add("memory_bytes", step.memory_bytes);
    const perf::RunCost run = cost_of_run(step, device, samples, epochs);
    if (samples > 0) add("run_seconds", run.seconds);
    if (samples > 0 && device.watts > 0) add("kilowatt_hours", run.kilowatt_hours);
    if (samples > 0 && device.price_per_hour > 0) add("price", run.price);
    objects += '}';
  }
  return text("{\"rows\": [", objects, "], \"title\": ", json_string(title),
              ", \"notes\": ", detail::json_list(notes, json_string),
              ", \"warnings\": ", detail::json_list(warnings, json_string), "}\n");
}

inline std::string PlanReport::html() const {
  detail::HtmlPage page(title);
  for (const std::string& note : notes) page.paragraph(note);
  for (const std::string& warning : warnings) page.warning(warning);
  if (rows.empty()) return page.html();

  page.heading("Speed-up");
  std::vector curves{detail::speedups("the table below", rows)};
  for (const Curve& rival : rivals) curves.push_back(detail::speedups(rival.name, rival.choices));
  page.figure(detail::line_chart(curves, "workers", "speed-up over one worker"));
  page.table(detail::cells_of(*this));

  page.heading("Where a step's time goes");
  std::vector<detail::Bar> bars;
  bars.reserve(rows.size());
  for (const perf::Choice& row : rows) {
    bars.push_back({detail::text(row.job.workers, ": ", row.name),
                    {1e3 * row.step.compute_seconds, 1e3 * row.step.waiting_seconds()}});
  }
  page.figure(detail::bar_chart(bars, {"computing", "waiting for communication"}, "ms"));
  detail::add_layers(page, *std::max_element(rows.begin(), rows.end(), [](auto& a, auto& b) {
                       return a.speedup < b.speedup;
                     }));
  return page.html();
}

}  // namespace dlpar::io
