#pragma once

#include <filesystem>

#include <dlpar/core/compiled.hpp>
#include <dlpar/tune/journal.hpp>

namespace dlpar::io {

/// For `SearchOptions::journal`: the search keeps its results and its paused trials in `folder`,
/// and goes on from what it finds there. Every worker must see that folder.
DLPAR_INLINE tune::Journal journal(const std::filesystem::path& folder);

/// The results in such a folder, for a report or for `SearchOptions::earlier`. It changes nothing,
/// and the search may still be running.
DLPAR_INLINE tune::History read_search(const std::filesystem::path& folder);

}  // namespace dlpar::io

#ifndef DLPAR_COMPILED
#include <dlpar/tune/files/journal_impl.hpp>
#endif
