// The results of a search, for a spreadsheet and for a browser.
#pragma once

#include <filesystem>
#include <string_view>

#include <dlpar/core/compiled.hpp>
#include <dlpar/tune/leaderboard.hpp>

namespace dlpar::io {

/// A row for each trial at each rung, by trial: trial, bracket, resource, loss, seconds, the
/// settings, under a budget the latency in seconds and memory_bytes, and failure. A failed trial
/// has no loss.
DLPAR_INLINE void save_search_csv(const tune::History& history, const std::filesystem::path& path);

/// One page that needs no other file: the best trials, the learning curves, the loss against each
/// setting and against the budget, and the failures.
DLPAR_INLINE void save_search_html(const tune::History& history, const std::filesystem::path& path,
                                   std::string_view title = "A search");

}  // namespace dlpar::io

#ifndef DLPAR_COMPILED
#include <dlpar/tune/files/search_report_impl.hpp>
#endif
