#pragma once

#include <memory>

#include <dlpar/tune/files/journal.hpp>
#include <dlpar/tune/files/journal_file.hpp>

namespace dlpar::io {

DLPAR_INLINE tune::Journal journal(const std::filesystem::path& folder) {
  using namespace detail;
  return {folder / "journal.jsonl",
          [](const std::filesystem::path& path, const SearchIdentity& identity,
             const Description& trial, Replay replay) -> std::unique_ptr<OpenJournal> {
            return std::make_unique<JournalFile>(path, identity, trial, replay);
          }};
}

}  // namespace dlpar::io
