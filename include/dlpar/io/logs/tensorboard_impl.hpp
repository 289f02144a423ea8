#pragma once

#include <chrono>
#include <iomanip>

#include <dlpar/core/number_text.hpp>
#include <dlpar/io/folder.hpp>
#include <dlpar/io/logs/event_records.hpp>
#include <dlpar/io/logs/tensorboard.hpp>

namespace dlpar::detail {

DLPAR_INLINE EventFile::EventFile(const std::filesystem::path& log, const LogStart& start,
                                  const FileLock& /*lock*/)
    : EventFile(log, find_place(log, start)) {}

DLPAR_INLINE void EventFile::add(Index step, std::string_view name, double value) const {
  file_.append(event_record(now(), step, scalar_summary(name, value)));
}

DLPAR_INLINE EventFile::EventFile(const std::filesystem::path& log, const LogPlace& place)
    : file_((place.run == 1 ? log : log / text(run_prefix, place.run)) / new_name()) {
  file_.append(event_record(now(), 0, proto_field(3, "brain.Event:2")));
  file_.append(event_record(now(), place.last_step + 1, session_start()));
}

DLPAR_INLINE LogPlace EventFile::find_place(const std::filesystem::path& log,
                                            const LogStart& start) {
  LoggedRuns runs(start);
  const auto read_run = [&](const std::filesystem::path& folder, Index run) {
    for (const FolderEntry& entry : list_folder(folder)) {
      if (!entry.is_folder && entry.name.find("tfevents") != std::string::npos)
        read_events(folder / entry.name, run, runs);
    }
  };
  read_run(log, 1);
  for (const FolderEntry& entry : list_folder(log)) {
    if (!entry.is_folder || !entry.name.starts_with(run_prefix)) continue;
    const int run = parse_number<int>(entry.name.substr(run_prefix.size())).value_or(0);
    if (run > 1 && entry.name == text(run_prefix, run)) read_run(log / entry.name, run);
  }
  return runs.choose();
}

DLPAR_INLINE double EventFile::now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

DLPAR_INLINE std::string EventFile::new_name() {
  const auto microseconds = static_cast<Index>(now() * 1e6);
  return text("events.out.tfevents.", microseconds / 1'000'000, '.', std::setfill('0'),
              std::setw(6), microseconds % 1'000'000, '.', ::getpid());
}

}  // namespace dlpar::detail
