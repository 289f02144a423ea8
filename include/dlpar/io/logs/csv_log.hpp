// A log with a row for each number: step,name,value. A row named log/run says whose the next are.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <dlpar/core/compiled.hpp>
#include <dlpar/io/logs/log.hpp>
#include <dlpar/io/logs/log_file.hpp>

namespace dlpar {
namespace detail {

class CsvLogFile {
 public:
  static std::filesystem::path locked(const std::filesystem::path& path) { return path; }

  CsvLogFile(const std::filesystem::path& path, const LogStart& start, const FileLock& lock);

  void add(Index step, std::string_view name, double value) const;

 private:
  static constexpr std::string_view heading = "step,name,value";
  static constexpr std::string_view run_name = "log/run";

  struct Line;

  static std::string row(Index step, std::string_view name, const std::string& value);

  /// A spreadsheet may have saved it, with other quotes and CRLF.
  static std::string bare(std::string line);

  /// Any file but a log is refused, so that nothing is lost.
  static void for_each_line(const std::filesystem::path& path,
                            FunctionRef<void(const Line&)> visit);

  static bool parse(const std::string& cells, Line& line);

  LogFile file_;
};

}  // namespace detail

namespace io {

using CsvLog = Log<detail::CsvLogFile>;

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/logs/csv_log_impl.hpp>
#endif
