#pragma once

#include <filesystem>

#include <dlpar/core/compiled.hpp>
#include <dlpar/tune/journal.hpp>

namespace dlpar::io {

/// For `SearchOptions::journal`: the search keeps its results and its paused trials in `folder`,
/// and goes on from what it finds there. Every worker must see that folder.
DLPAR_INLINE tune::Journal journal(const std::filesystem::path& folder);

}  // namespace dlpar::io

#ifndef DLPAR_COMPILED
#include <dlpar/tune/files/journal_impl.hpp>
#endif
