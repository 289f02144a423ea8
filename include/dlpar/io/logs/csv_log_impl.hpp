#pragma once

#include <fstream>
#include <optional>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/io/atomic_file.hpp>
#include <dlpar/io/formats/csv/cell_text.hpp>
#include <dlpar/io/logs/csv_log.hpp>
#include <dlpar/io/logs/log_runs.hpp>

namespace dlpar::detail {

struct CsvLogFile::Line {
  std::string bytes = {};
  Index run = 1;
  std::optional<Index> step = std::nullopt;  ///< Only in a row of a run's numbers.
  std::string name = {};
  double value = 0;
};

DLPAR_INLINE CsvLogFile::CsvLogFile(const std::filesystem::path& path, const LogStart& start,
                                    const FileLock& lock)
    : file_(path) {
  LoggedRuns runs(start);
  for_each_line(path, [&](const Line& line) {
    if (line.step) runs.add(line.run, *line.step, line.name, line.value);
  });
  const LogPlace place = runs.choose();

  std::string kept;
  std::string replaced;
  bool only_cuts_end = true;
  Index last_run = 1;
  for_each_line(path, [&](const Line& line) {
    const bool stays = line.run != place.run || line.step.value_or(0) <= place.last_step;
    (stays ? kept : replaced) += line.bytes + '\n';
    only_cuts_end = only_cuts_end && (!stays || replaced.empty());
    last_run = line.run;
  });
  // They are not lost, since the checkpoint may be an old copy, or the log another run's.
  if (!replaced.empty()) LogFile(path.native() + ".replaced").append(replaced);

  if (kept.empty()) {
    file_.append(text(heading, '\n'));
  } else if (std::ssize(kept) > InputFile(path).size()) {
    file_.append("\n");  // An editor has left out the last line end.
  } else if (only_cuts_end) {
    file_.cut_to(std::ssize(kept));
  } else {
    AtomicFile shorter(path, &lock);
    shorter.write(std::as_bytes(std::span(kept)));
    shorter.commit();
    file_ = LogFile(path);
  }
  if (last_run != place.run) file_.append(row(start.step, run_name, text(place.run)));
}

DLPAR_INLINE void CsvLogFile::add(Index step, std::string_view name, double value) const {
  if (name == run_name) throw Error(text("a log keeps the name ", run_name, " for itself"));
  file_.append(row(step, name, exact_text(value)));
}

DLPAR_INLINE std::string CsvLogFile::row(Index step, std::string_view name,
                                         const std::string& value) {
  return text(step, ',', csv_text(name), ',', value, '\n');
}

DLPAR_INLINE std::string CsvLogFile::bare(std::string line) {
  std::erase_if(line, [](char c) { return c == '"' || c == '\r' || c == ' '; });
  return line;
}

DLPAR_INLINE void CsvLogFile::for_each_line(const std::filesystem::path& path,
                                            FunctionRef<void(const Line&)> visit) {
  const InputFile file(path);
  if (file.size() == 0) return;
  std::string first(std::min<Index>(file.size(), 64), '\0');
  file.read(0, std::as_writable_bytes(std::span(first)));
  if (first.starts_with(utf8_mark)) first.erase(0, utf8_mark.size());
  if (bare(first.substr(0, first.find('\n'))) != heading)
    reject_file(path, "exists, and does not start as a log does, with ", heading,
                "; choose another name");

  std::ifstream in(path, std::ios::binary);
  Line line;
  for (Index number = 1; std::getline(in, line.bytes); ++number) {
    const std::string cells = bare(line.bytes);
    line.step.reset();
    if (number > 1 && cells.find_first_not_of(',') != std::string::npos && !parse(cells, line)) {
      if (in.eof()) return;  // A full disk has cut the last row short.
      reject_file(path, "line ", number, " is not a row of ", heading);
    }
    visit(line);
  }
  if (!in.eof()) reject_with_errno(path, "read");
}

DLPAR_INLINE bool CsvLogFile::parse(const std::string& cells, Line& line) {
  const std::size_t name_start = cells.find(',') + 1;
  const std::size_t value_start = cells.rfind(',') + 1;
  line.step = parse_number<Index>(cells.substr(0, name_start - 1));
  if (!line.step || name_start == value_start) return false;
  line.name = cells.substr(name_start, value_start - 1 - name_start);
  const std::string value = cells.substr(value_start);
  line.value = parse_number<double>(value).value_or(0);
  if (line.name != run_name) return true;
  constexpr double most_runs = 1e9;
  if (!is_finite(line.value) || line.value < 1 || line.value > most_runs) return false;
  line.run = static_cast<Index>(line.value);
  line.step.reset();
  return true;
}

}  // namespace dlpar::detail
