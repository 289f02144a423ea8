#pragma once

#include <memory>

#include <dlpar/tune/files/journal.hpp>
#include <dlpar/tune/files/journal_file.hpp>
#include <dlpar/tune/files/journal_reader.hpp>

namespace dlpar::io {

DLPAR_INLINE tune::Journal journal(const std::filesystem::path& folder) {
  using namespace detail;
  return {folder / "journal.jsonl",
          [](const std::filesystem::path& path, const SearchIdentity& identity,
             const Description& trial, Replay replay) -> std::unique_ptr<OpenJournal> {
            return std::make_unique<JournalFile>(path, identity, trial, replay);
          }};
}

DLPAR_INLINE tune::History read_search(const std::filesystem::path& folder) {
  const std::filesystem::path path = journal(folder).file;
  return detail::search_in(path, detail::journal_bytes(path));
}

}  // namespace dlpar::io
