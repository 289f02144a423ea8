// What a search needs from the place that keeps it. `io::journal` makes one.
#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/core/description.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/tune/sampler.hpp>

namespace dlpar::detail {

/// All that tells one search from another, each part with its name. Journals keep these words, so
/// they must never change.
using SearchIdentity = std::vector<std::pair<std::string, std::string>>;

inline std::string describe(const tune::Dimension& side) {
  constexpr std::array kinds{"uniform", "log-uniform", "integer", "choice"};
  std::string words = text(side.name, ": ", kinds.at(static_cast<std::size_t>(side.kind)));
  if (side.options.empty())
    return text(words, ' ', exact_text(side.low), ' ', exact_text(side.high));
  for (const std::string& option : side.options) words += text(" [", option, ']');
  return words;
}

/// "9x1 3x3 1x9, 5x3 1x9, 3x9"
inline std::string describe(const tune::Schedule& schedule) {
  std::string words;
  for (const tune::Bracket& bracket : schedule.brackets) {
    if (!words.empty()) words += ',';
    for (const tune::Rung& rung : bracket)
      words += text(words.empty() ? "" : " ", rung.trials, 'x', rung.resource);
  }
  return schedule.asynchronous_eta ? text(words, ", asynchronous ", *schedule.asynchronous_eta)
                                   : words;
}

class OpenJournal {
 public:
  virtual ~OpenJournal() = default;
  /// Returns when it is on the disk.
  virtual void append(const tune::Evaluation& result) = 0;
};

/// What is thrown here is blamed on the result's line.
using Replay = FunctionRef<void(const tune::Evaluation&)>;

}  // namespace dlpar::detail

namespace dlpar::tune {

/// Its members are for the library.
struct Journal {
  std::filesystem::path file = {};
  std::unique_ptr<detail::OpenJournal> (*open)(const std::filesystem::path&,
                                               const detail::SearchIdentity&,
                                               const detail::Description& trial,
                                               detail::Replay) = nullptr;

  explicit operator bool() const { return open != nullptr; }

  /// Where a trial waits after a rung; nowhere without a journal.
  std::filesystem::path state_of(Index trial, Index resource) const {
    if (open == nullptr) return {};
    return file.parent_path() / detail::text("trial-", trial, "-at-", resource);
  }
};

}  // namespace dlpar::tune
