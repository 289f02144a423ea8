// Flags, errors and JSON output for the examples and benchmarks. CLI11 is slow to compile, so it
// stays behind this header.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace CLI {
class App;
}

class CommandLine {
 public:
  explicit CommandLine(const std::string& description);
  ~CommandLine();

  void flag(const std::string& name, bool& value, const std::string& help);
  void count(const std::string& name, std::int64_t& value, std::int64_t least, std::int64_t most,
             const std::string& help);
  void seed(const std::string& name, std::uint64_t& value, const std::string& help);
  void real(const std::string& name, double& value, const std::string& help);
  void real(const std::string& name, std::optional<double>& value, const std::string& help);
  void path(const std::string& name, std::string& value, const std::string& help);
  void word(const std::string& name, std::string& value, const std::string& help);
  /// The words that belong to no flag.
  void paths(const std::string& name, std::vector<std::string>& values, const std::string& help);
  void choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
              const std::string& help);

  /// Parses, runs `program`, and turns any error into a message and an exit status.
  int run(int argc, char** argv, const std::function<void()>& program);

 private:
  std::unique_ptr<CLI::App> app_;
};

/// The most memory that this process has had.
std::int64_t peak_rss_mb();

using JsonFields = std::vector<
    std::pair<std::string, std::variant<double, std::int64_t, std::string, std::vector<double>,
                                        std::vector<std::int32_t>>>>;

/// One object on one line of standard output. A number that is not finite becomes null.
void print_json(const JsonFields& fields);
