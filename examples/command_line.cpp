#include "command_line.hpp"

#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <iostream>
#include <limits>
#include <nlohmann/json.hpp>

#include <dlpar/comm.hpp>

using namespace dlpar;

namespace {

/// CLI11 would read 010 as octal, and let a negative number wrap.
template <class T>
void add_integer(CLI::App& app, const std::string& name, T& value, T least, T most,
                 const std::string& help) {
  const auto parse = [&value, name, least, most](const std::string& word) {
    const char* const end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, value);
    if (error != std::errc{} || stop != end || value < least || value > most) {
      throw CLI::ValidationError(name, "'" + word + "' is not a whole number from " +
                                           std::to_string(least) + " to " + std::to_string(most));
    }
  };
  app.add_option_function<std::string>(name, parse, help)
      ->type_name("N")
      ->default_str(value < least ? "" : std::to_string(value));
}

std::string refuse_empty(const std::string& word) { return word.empty() ? "is empty" : ""; }

}  // namespace

CommandLine::CommandLine(const std::string& description)
    : app_(std::make_unique<CLI::App>(description)) {
  app_->option_defaults()->take_last();
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const std::string& name, bool& value, const std::string& help) {
  app_->add_flag(name, value, help);
}

void CommandLine::count(const std::string& name, Index& value, Index least, Index most,
                        const std::string& help) {
  add_integer(*app_, name, value, least, most, help);
}

void CommandLine::seed(const std::string& name, std::uint64_t& value, const std::string& help) {
  add_integer<std::uint64_t>(*app_, name, value, 0, std::numeric_limits<std::uint64_t>::max(),
                             help);
}

void CommandLine::real(const std::string& name, double& value, const std::string& help) {
  app_->add_option(name, value, help)->capture_default_str()->check(refuse_empty);
}

void CommandLine::real(const std::string& name, std::optional<double>& value,
                       const std::string& help) {
  app_->add_option_function<double>(
          name, [&value](double given) { value = given; }, help)
      ->check(refuse_empty);
}

void CommandLine::path(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)
      ->type_name("PATH")
      ->capture_default_str()
      ->check(refuse_empty);
}

void CommandLine::word(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)->capture_default_str()->check(refuse_empty);
}

void CommandLine::paths(const std::string& name, std::vector<std::string>& values,
                        const std::string& help) {
  app_->add_option(name, values, help)
      ->type_name("PATH")
      ->take_all()
      ->allow_extra_args(false)
      ->expected(-1);
}

void CommandLine::choice(const std::string& name, std::string& value,
                         const std::vector<std::string>& choices, const std::string& help) {
  app_->add_option(name, value, help)->capture_default_str()->check(CLI::IsMember(choices));
}

int CommandLine::run(int argc, char** argv, const std::function<void()>& program) {
  try {
    app_->parse(argc, argv);
    program();
    if (!std::cout.flush()) throw Error("cannot write to standard output");
    return 0;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app_->exit(error);
    std::cerr << printable(error.what()) + "\nRun with --help for more information.\n";
    return 2;
  } catch (const std::bad_alloc&) {
    std::cerr << "error: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "error: " + printable(error.what()) + "\n";  // In one piece: processes share it.
  }
  return 1;
}

Index peak_rss_mb() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss >> 20;
#else
  return usage.ru_maxrss >> 10;
#endif
}

void print_json(const JsonFields& fields) {
  auto object = nlohmann::ordered_json::object();
  for (const auto& field : fields)
    std::visit([&](const auto& value) { object[field.first] = value; }, field.second);
  std::cout << object.dump() + '\n';
}
