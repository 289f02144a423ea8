// A search's journal: a line of JSON that says which search it is, and then one for each result.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <dlpar/core/notice.hpp>
#include <dlpar/io/formats/json.hpp>
#include <dlpar/io/formats/json_file.hpp>
#include <dlpar/io/logs/log_file.hpp>
#include <dlpar/tune/journal.hpp>

namespace dlpar::detail {

inline constexpr Index journal_version = 2;

inline std::string journal_heading(const SearchIdentity& identity, const Description& trial = {}) {
  Json line{{"dlpar.journal", journal_version}};
  for (const auto& [name, value] : identity) line[name] = as_utf8(value);
  Json& facts = line["trial"] = Json::object();
  for (const Fact& fact : trial.facts()) facts[as_utf8(fact.key)] = fact.value;
  return line.dump() + '\n';
}

inline std::string journal_line(const tune::Evaluation& result) {
  Json line{{"trial", result.trial}, {"resource", result.resource}};
  if (result.has_failed()) {
    line["failure"] = as_utf8(result.failure);
  } else {
    line["loss"] = result.loss;
  }
  line["seconds"] = result.seconds;
  line["point"] = result.point;
  return line.dump() + '\n';
}

inline Index journal_version_of(const JsonPlace& heading) {
  const auto version = heading.at("dlpar.journal").as<Index>();
  if (version < 1 || version > journal_version)
    throw Error(text("has version ", version, ", but this dlpar reads up to ", journal_version));
  return version;
}

inline void check_heading(const JsonPlace& heading, const SearchIdentity& identity,
                          const Description& trial) {
  const Index version = journal_version_of(heading);
  for (const auto& [name, value] : identity) {
    const auto saved = heading.at(name).as<std::string>();
    if (saved == as_utf8(value)) continue;
    throw Error(text("is another search's: that had ", name, ' ', Json(saved).dump(),
                     ", and this one has ", Json(as_utf8(value)).dump(),
                     "; give it a folder of its own"));
  }
  if (version == 1) return;
  const JsonPlace facts = heading.at("trial");
  Description saved;
  for (const std::string& key : facts.keys()) saved.add(key, facts.at(key).as<std::string>());
  const std::vector<Difference> differences = trial.differences_from(saved);
  if (differences.empty()) return;
  throw Error(
      text("is another search's: ", summary_of(differences), "; give it a folder of its own"));
}

inline tune::Evaluation evaluation_from(const JsonPlace& line) {
  line.allow_only({"trial", "resource", "loss", "failure", "seconds", "point"});
  tune::Evaluation result;
  line.at("trial").read(result.trial);
  line.at("resource").read(result.resource);
  if (const std::optional<JsonPlace> failure = line.find("failure")) {
    failure->read(result.failure);
  } else {
    line.at("loss").read(result.loss);
  }
  line.at("seconds").read(result.seconds);
  for (const JsonPlace& x : line.at("point").items()) result.point.push_back(x.as<double>());
  return result;
}

/// Returns how many bytes count: a last line that a kill has cut short does not, and none do
/// without a heading.
inline std::size_t read_journal(const std::filesystem::path& path, std::string_view bytes,
                                FunctionRef<void(const JsonPlace&)> take_heading, Replay replay) {
  bool has_heading = false;
  std::size_t begin = 0;
  for (Index number = 1; begin < bytes.size(); ++number) {
    const std::size_t end = std::min(bytes.find_first_of("\r\n", begin), bytes.size());
    const std::string line(bytes.substr(begin, end - begin));
    if (end == bytes.size() && has_heading && !nlohmann::json::accept(line)) return begin;
    begin = std::min(end + (bytes.substr(end).starts_with("\r\n") ? 2 : 1), bytes.size());
    if (trimmed(line).empty()) continue;
    try {
      const nlohmann::json json = parse_json(line);
      if (std::exchange(has_heading, true)) {
        replay(evaluation_from(JsonPlace(json)));
      } else {
        take_heading(JsonPlace(json));
      }
    } catch (const Error& error) {
      reject_file(path, "line ", number, ": ", error.what());
    }
  }
  return has_heading ? bytes.size() : 0;
}

/// `read_journal`, for the search that is to go on with it. A kill may have cut its heading short.
inline std::size_t replay_journal(const std::filesystem::path& path, std::string_view bytes,
                                  const SearchIdentity& identity, Replay replay,
                                  const Description& trial = {}) {
  const std::string heading = journal_heading(identity, trial);
  if (bytes.size() < heading.size() && heading.starts_with(bytes)) return 0;
  return read_journal(
      path, bytes, [&](const JsonPlace& saved) { check_heading(saved, identity, trial); }, replay);
}

inline std::string journal_bytes(const std::filesystem::path& path) {
  const InputFile file(path);
  require_memory(path, 4 * static_cast<double>(file.size()), "");
  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

class JournalFile final : public OpenJournal {
 public:
  JournalFile(const std::filesystem::path& path, const SearchIdentity& identity,
              const Description& trial, Replay replay)
      : file_(path) {
    if (!file_.try_lock()) reject_file(path, "is in use by a search that is still running");
    std::string bytes = journal_bytes(path);
    Index results = 0;
    const auto count = [&](const tune::Evaluation& result) {
      replay(result);
      ++results;
    };
    bytes.resize(replay_journal(path, bytes, identity, count, trial));
    if (results > 0) tell_user(text(path.native(), ": resuming after ", results, " results"));
    file_.cut_to(std::ssize(bytes));
    if (!bytes.ends_with('\n'))
      file_.append(bytes.empty() ? journal_heading(identity, trial) : "\n");
    file_.sync();
  }

  void append(const tune::Evaluation& result) override {
    file_.append(journal_line(result));
    file_.sync();
  }

 private:
  LogFile file_;
};

}  // namespace dlpar::detail
