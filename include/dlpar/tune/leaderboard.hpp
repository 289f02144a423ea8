#pragma once

#include <chrono>
#include <cstdio>
#include <optional>
#include <string>

#include <dlpar/core/compiled.hpp>
#include <dlpar/core/text_table.hpp>
#include <dlpar/tune/history.hpp>

namespace dlpar::detail {

TextTable leaders_table(const tune::History& history, Index count);

std::string summary_of(const tune::History& history);

}  // namespace dlpar::detail

namespace dlpar::tune {

/// For `SearchOptions::watch`. A terminal gets a live table of the best trials; a file or a pipe
/// gets a line every ten seconds, and the table at the end.
class Leaderboard {
 public:
  explicit Leaderboard(Index rows = 10, std::FILE* out = stderr) : rows_(rows), out_(out) {}

  void operator()(const History& history);

 private:
  Index rows_;
  std::FILE* out_;
  std::optional<std::chrono::steady_clock::time_point> last_shown_;
  Index lines_drawn_ = 0;
};

}  // namespace dlpar::tune

#ifndef DLPAR_COMPILED
#include <dlpar/tune/leaderboard_impl.hpp>
#endif
