// A log with a row for each number: step,name,value.
#pragma once

#include <fstream>
#include <string>

#include <dlpar/core/number_text.hpp>
#include <dlpar/io/csv/cell_text.hpp>
#include <dlpar/io/log.hpp>
#include <dlpar/io/log_file.hpp>

namespace dlpar {
namespace detail {

class CsvLogFile {
 public:
  CsvLogFile(const std::filesystem::path& path, Index steps_done) : file_(path) {
    const Index kept = bytes_up_to(path, steps_done);
    file_.cut_to(kept);
    if (kept == 0) file_.append(text(heading, '\n'));
  }

  void add(Index step, std::string_view name, double value) const {
    file_.append(text(step, ',', csv_text(name), ',', exact_text(value), '\n'));
  }

 private:
  static constexpr std::string_view heading = "step,name,value";

  static std::string_view without_return(std::string_view line) {
    return line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0));
  }

  /// Of the whole rows of an old log. Any other file is refused, so that nothing is lost.
  static Index bytes_up_to(const std::filesystem::path& path, Index step) {
    if (InputFile(path).size() == 0) return 0;
    std::ifstream in(path, std::ios::binary);
    // A spreadsheet may have saved it, with a byte order mark and CRLF.
    std::string line(utf8_mark.size() + heading.size() + sizeof "\r\n", '\0');
    in.getline(line.data(), std::ssize(line));
    const std::string_view first(line.c_str());
    const std::size_t mark = first.starts_with(utf8_mark) ? utf8_mark.size() : 0;
    if (!in.good() || without_return(first.substr(mark)) != heading)
      reject_file(path, "exists, and does not start as a log does, with ", heading);
    Index bytes = in.gcount();
    for (Index number = 2; std::getline(in, line) && !in.eof(); ++number) {
      if (!without_return(line).empty()) {
        const auto row_step = parse_number<Index>(line.substr(0, line.find(',')));
        if (!row_step) reject_file(path, "line ", number, " does not start with a step");
        if (*row_step > step) break;
      }
      bytes += std::ssize(line) + 1;
    }
    return bytes;
  }

  LogFile file_;
};

}  // namespace detail

namespace io {

using CsvLog = Log<detail::CsvLogFile>;

}  // namespace io
}  // namespace dlpar
