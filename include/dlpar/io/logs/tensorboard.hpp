// A log that TensorBoard shows.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <dlpar/core/compiled.hpp>
#include <dlpar/io/logs/log.hpp>
#include <dlpar/io/logs/log_file.hpp>

namespace dlpar {
namespace detail {

/// TensorBoard takes a folder for one run. So the first is in the log's, and others in run-2 and
/// on.
class EventFile {
 public:
  static std::filesystem::path locked(const std::filesystem::path& log) { return log / "events"; }

  EventFile(const std::filesystem::path& log, const LogStart& start, const FileLock& /*lock*/);

  void add(Index step, std::string_view name, double value) const;

 private:
  static constexpr std::string_view run_prefix = "run-";

  EventFile(const std::filesystem::path& log, const LogPlace& place);

  static LogPlace find_place(const std::filesystem::path& log, const LogStart& start);

  static double now();

  /// Files are read in the order of their names.
  static std::string new_name();

  LogFile file_;
};

}  // namespace detail

namespace io {

/// Its path is a folder, which is made if need be.
using TensorBoardLog = Log<detail::EventFile>;

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/logs/tensorboard_impl.hpp>
#endif
