// Flags, errors and JSON output for the examples and benchmarks. CLI11 is slow to compile, so it
// stays behind this header.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <dlpar/comm/launch.hpp>
#include <dlpar/train/communication_options.hpp>
#include <dlpar/train/plans.hpp>

namespace CLI {
class App;
}

class CommandLine {
 public:
  explicit CommandLine(const std::string& description);
  ~CommandLine();

  void flag(const std::string& name, bool& value, const std::string& help);
  void count(const std::string& name, dlpar::Index& value, dlpar::Index least, dlpar::Index most,
             const std::string& help);
  void seed(const std::string& name, std::uint64_t& value, const std::string& help);
  void real(const std::string& name, double& value, const std::string& help);
  void path(const std::string& name, std::string& value, const std::string& help);
  void choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
              const std::string& help);

  /// Parses, runs `program`, and turns any error into a message and an exit status.
  int run(int argc, char** argv, const std::function<void()>& program);

 private:
  std::unique_ptr<CLI::App> app_;
};

/// The flags that say how many workers there are, and how they work together.
struct Parallelism {
  dlpar::Index workers = dlpar::default_workers();
  dlpar::Index threads = 1;
  dlpar::Index servers = 0;
  dlpar::Index staleness = -1;
  dlpar::Index deadline = dlpar::default_deadline / std::chrono::seconds(1);
  std::string plan;
  std::string comm = "auto";
  std::string overlap = "auto";

  void add_to(CommandLine& command_line);
  dlpar::LaunchOptions launch_options() const;
  dlpar::CommunicationOptions communication() const;
  /// Hybrid by default, unless the policy needs whole replicas.
  std::string plan_name() const;
  dlpar::AnyPlan make_plan() const;
};

/// Strings are our own words and need no escapes.
using JsonFields =
    std::vector<std::pair<std::string, std::variant<double, dlpar::Index, std::string>>>;

/// One object on one line of standard output. A number that is not finite becomes null.
void print_json(const JsonFields& fields);
