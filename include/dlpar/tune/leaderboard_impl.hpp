#pragma once

#include <algorithm>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/core/terminal.hpp>
#include <dlpar/tune/leaderboard.hpp>

namespace dlpar::detail {

DLPAR_INLINE TextTable leaders_table(const tune::History& history, Index count) {
  TextTable rows{{"trial", "loss", "resource"}};
  for (const tune::Dimension& side : history.dimensions) rows[0].push_back(side.name);
  if (history.has_budget()) rows[0].insert(rows[0].end(), {"ms", "MB"});
  for (const tune::Evaluation& leader : history.leaders(count)) {
    std::vector<std::string> row{text(leader.trial),
                                 leader.has_failed() ? "failed" : short_text(leader.loss, 4),
                                 text(leader.resource)};
    for (std::size_t i = 0; i < leader.point.size(); ++i)
      row.push_back(history.dimensions[i].short_text_at(leader.point[i]));
    if (history.has_budget()) {
      row.push_back(short_text(1e3 * leader.footprint.seconds, 3));
      row.push_back(short_text(leader.footprint.memory_bytes / 1e6, 3));
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

DLPAR_INLINE std::string summary_of(const tune::History& history) {
  Index trials = 0;
  Index failures = 0;
  for (const tune::Evaluation& result : history.evaluations) {
    trials += result.rung == 0 ? 1 : 0;
    failures += result.has_failed() ? 1 : 0;
  }
  const tune::Schedule& schedule = history.schedule;
  return text(trials, " of ", schedule.trials(), " trials, ", failures, " failed; resource ",
              history.resource_spent, schedule.asynchronous_eta ? " of about " : " of ",
              schedule.total_resource());
}

}  // namespace dlpar::detail

namespace dlpar::tune {

DLPAR_INLINE void Leaderboard::operator()(const History& history) {
  const detail::Terminal terminal(out_);
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> pause(terminal.is_live ? 0.1 : 10);
  if (!history.is_finished && last_shown_ && now - *last_shown_ < pause) return;
  last_shown_ = now;

  std::vector<std::string> lines{detail::summary_of(history)};
  if (terminal.is_live || history.is_finished) {
    // What wraps or scrolls cannot be drawn over.
    const Index rows = history.is_finished ? rows_ : std::min(rows_, terminal.height - 3);
    for (std::string& line : detail::aligned(detail::leaders_table(history, rows)))
      lines.push_back(history.is_finished ? line : line.substr(0, terminal.width - 1));
  } else {
    lines[0] += "; least loss " + detail::leaders_table(history, 1).back()[1];
  }
  if (terminal.is_live && !history.is_finished) lines[0] = lines[0].substr(0, terminal.width - 1);
  std::string page = lines_drawn_ > 0 ? detail::text("\x1b[", lines_drawn_, "A\x1b[J") : "";
  for (const std::string& line : lines) page += line + '\n';
  lines_drawn_ = terminal.is_live ? std::ssize(lines) : 0;
  std::fputs(page.c_str(), out_);
  std::fflush(out_);
}

}  // namespace dlpar::tune
