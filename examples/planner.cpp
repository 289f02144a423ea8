// Predicts what a network costs on a machine, and picks its plan.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include <dlpar/perf.hpp>
#include <dlpar/perf_io.hpp>
#include <dlpar/perf_networks.hpp>

#include "parallelism.hpp"

using namespace dlpar;

namespace {

constexpr double not_given = -1;

struct Settings {
  Parallelism parallelism;
  std::string net = "alexnet";
  std::string device = "v100";
  std::string link;
  std::string inner_link;
  Index workers_per_node = 0;
  double compute_efficiency = not_given;
  double link_efficiency = not_given;
  double price = not_given;
  double memory_gb = not_given;
  double least_efficiency = 0;
  std::string convolution;
  std::string workers = "1,2,4,8,16,32,64,128";
  std::string scaling = "strong";
  std::string goal = "time";
  std::string optimizer = "momentum";
  perf::Job job = {.batch = 256};
  Index rank = 0;
  Index samples = 0;
  Index epochs = 1;
  bool no_overlap = false;
  bool forward_only = false;
  bool json = false;
  std::string html;
};

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream words;
  (words << ... << parts);
  return words.str();
}

/// Three significant digits, or all before the point.
std::string rounded(double value) {
  const int digits = value > 0 ? static_cast<int>(std::floor(std::log10(value))) + 1 : 3;
  return text(std::fixed, std::setprecision(std::max(3 - digits, 0)), value);
}

bool is_file(const std::string& word) {
  return word.find('/') != std::string::npos || std::filesystem::path(word).has_extension();
}

io::NamedNetwork network_of(const std::string& word) {
  return is_file(word) ? io::read_network(word) : io::NamedNetwork{word, perf::network_named(word)};
}

perf::Machine machine_of(const Settings& settings) {
  perf::Machine machine;
  if (is_file(settings.device)) {
    machine = io::read_profile(settings.device);
  } else {
    machine = {perf::device_named(settings.device), perf::link_named("ethernet"), 1,
               perf::link_named("pcie3")};
    machine.device.efficiency = 0.62;  // TensorFlow's, in Paleo
  }
  const auto set = [](double& field, double flag) { field = flag == not_given ? field : flag; };
  if (!settings.link.empty()) machine.between_nodes = perf::link_named(settings.link);
  if (!settings.inner_link.empty()) machine.inside_node = perf::link_named(settings.inner_link);
  if (settings.workers_per_node > 0)
    machine.workers_per_node = static_cast<int>(settings.workers_per_node);
  if (!machine.device.alone.empty() &&
      (settings.compute_efficiency != not_given || !settings.convolution.empty()))
    throw Error("--compute-efficiency and --convolution do not apply to a measured device");
  if (!settings.convolution.empty()) machine.device.winograd = settings.convolution == "winograd";
  set(machine.device.efficiency, settings.compute_efficiency);
  set(machine.between_nodes.efficiency, settings.link_efficiency);
  set(machine.inside_node.efficiency, settings.link_efficiency);
  set(machine.device.price_per_hour, settings.price);
  if (settings.memory_gb != not_given) machine.device.memory_bytes = 1e9 * settings.memory_gb;
  return machine;
}

std::vector<int> counts_in(const std::string& list) {
  std::vector<int> counts;
  std::istringstream words(list);
  for (std::string word; std::getline(words, word, ',');) {
    std::istringstream digits(word);
    if (std::string rest; !(digits >> counts.emplace_back()) || digits >> rest)
      throw Error(text("--workers takes counts such as 1,8,64, not '", word, "'"));
  }
  return counts;
}

class Study {
 public:
  explicit Study(const Settings& settings)
      : settings_(settings),
        flags_(settings.parallelism),
        subject_(network_of(settings.net)),
        machine_(machine_of(settings)),
        job_(settings.job),
        options_{counts_in(settings.workers),
                 settings.scaling == "weak" ? perf::Scaling::weak : perf::Scaling::strong,
                 settings.goal == "cost" ? perf::Goal::cost : perf::Goal::time} {
    job_.communication = flags_.communication();
    job_.micro_batches = flags_.micro_batches;
    job_.memory = flags_.memory();
    job_.reproducible = flags_.reproducible;
    if (settings.no_overlap) job_.communication.overlap = Overlap::off;
    job_.optimizer_states = settings.optimizer == "sgd" ? 0 : settings.optimizer == "adamw" ? 2 : 1;
  }

  io::PlanReport report() const {
    io::PlanReport report{subject_.name + " on " + machine_.device.name, machine_.device};
    report.samples = settings_.samples;
    report.epochs = settings_.epochs;
    const perf::Network& network = subject_.network;
    report.notes.push_back(text(
        rounded(static_cast<double>(network.parameter_count()) / 1e6), " million parameters, and ",
        rounded(static_cast<double>(network.flops()) / 1e9), " GFLOP forward for a sample."));
    if (settings_.forward_only) {
      report.rows.push_back({"forward only",
                             DataParallel<>{},
                             {job_.batch},
                             perf::predict_inference(network, machine_.device, job_.batch)});
    } else {
      add_rows(report);
      if (!settings_.html.empty()) add_rivals(report);
    }
    add_warnings(report);
    return report;
  }

 private:
  bool searches() const { return flags_.plan == "auto"; }

  std::vector<perf::NamedPlan> plans_for(int workers) const {
    if (!searches()) return {{flags_.plan + ", " + flags_.comm, flags_.make_plan()}};
    return flags_.candidates(subject_.network, workers);
  }

  /// A plan that was asked for is shown even if it does not fit.
  std::vector<perf::Choice> choices(int workers, std::vector<perf::NamedPlan> plans) const {
    perf::PlannerOptions options = options_;
    options.workers = {workers};
    options.plans = std::move(plans);
    if (!searches()) options.memory_bytes = 0;
    return perf::rank_plans(subject_.network, machine_, job_, options);
  }

  void add_rows(io::PlanReport& report) const {
    const Index kept = std::max<Index>(settings_.rank, 1);
    for (const int workers : options_.workers) {
      perf::scaled(job_, workers, options_.scaling);  // Its errors are the user's to mend.
      try {
        const std::vector<perf::Choice> ranked = choices(workers, plans_for(workers));
        std::copy_n(ranked.begin(), std::min(kept, std::ssize(ranked)),
                    std::back_inserter(report.rows));
      } catch (const Error& error) {
        report.warnings.push_back(text("with ", workers, " workers, ", error.what()));
      }
    }
    if (report.rows.empty()) throw Error(report.warnings.at(0));
    advise(report);
  }

  void advise(io::PlanReport& report) const {
    std::vector<perf::Choice> ranked = report.rows;
    perf::sort_by(options_.goal, ranked);
    const auto words = [](const perf::Choice& choice) {
      return text(choice.job.workers, " (", choice.name, ").");
    };
    report.notes.push_back(text("Workers for the least ", settings_.goal, ": ", words(ranked[0])));
    if (settings_.rank > 0) {
      report.rows.clear();
      std::copy_n(ranked.begin(), std::min(settings_.rank, std::ssize(ranked)),
                  std::back_inserter(report.rows));
    }
    if (settings_.least_efficiency == 0) return;
    const auto most = perf::most_workers(ranked, settings_.least_efficiency);
    report.notes.push_back(text("The most workers that keep an efficiency of ",
                                settings_.least_efficiency, ": ", most ? words(*most) : "none."));
  }

  void add_rivals(io::PlanReport& report) const {
    const std::vector<perf::NamedPlan> rivals{{"data, ring", DataParallel<Ring>{}},
                                              {"data, butterfly", DataParallel<Butterfly>{}},
                                              {"data, tree", DataParallel<Tree>{}},
                                              {"data, one-to-all", DataParallel<OneToAll>{}},
                                              {"hybrid, auto", Hybrid<>{}}};
    for (const perf::NamedPlan& rival : rivals) {
      perf::PlannerOptions options = options_;
      options.plans = {rival};
      options.memory_bytes = 0;
      report.rivals.push_back(
          {rival.name, perf::rank_plans(subject_.network, machine_, job_, options)});
    }
  }

  void add_warnings(io::PlanReport& report) const {
    std::string weak_scaling;
    for (const perf::Choice& row : report.rows) {
      if (!row.warning.empty()) weak_scaling = row.warning;
      const double room = machine_.device.memory_bytes;
      if (room == 0 || row.step.memory_bytes <= room) continue;
      report.warnings.push_back(text("with ", row.job.workers, " workers, each needs ",
                                     rounded(row.step.memory_bytes / 1e9), " GB of its ",
                                     rounded(room / 1e9)));
    }
    if (!weak_scaling.empty()) report.warnings.push_back(weak_scaling);
  }

  const Settings& settings_;
  const Parallelism& flags_;
  io::NamedNetwork subject_;
  perf::Machine machine_;
  perf::Job job_;
  perf::PlannerOptions options_;
};

void add_machine_flags(CommandLine& line, Settings& settings) {
  line.word("--device", settings.device, "A card, or the file of a machine's profile");
  line.word("--link", settings.link, "Between nodes: a name, or a rate such as 70Gbit");
  line.word("--inner-link", settings.inner_link, "Inside a node");
  line.count("--workers-per-node", settings.workers_per_node, 1, perf::Job::max_workers,
             "By default 1, or the profile's");
  line.real("--compute-efficiency", settings.compute_efficiency,
            "Share of a card's peak; -1 is 0.62, or the profile's");
  line.real("--link-efficiency", settings.link_efficiency, "Share of a link's rate; -1 is its own");
  line.choice("--convolution", settings.convolution, {"gemm", "winograd"}, "On a card");
  line.real("--memory", settings.memory_gb, "GB a worker; 0 is no limit, and -1 the device's");
  line.real("--price", settings.price, "Of a worker for an hour");
}

void add_job_flags(CommandLine& line, Settings& settings) {
  constexpr Index trillion = 1'000'000'000'000;
  line.word("--net", settings.net, "A network's name, or a JSON file");
  line.word("--workers", settings.workers, "The counts to compare");
  line.count("--batch", settings.job.batch, 1, perf::Job::max_batch, "Samples a step");
  line.choice("--scaling", settings.scaling, {"strong", "weak"},
              "Whether the workers share that batch, or each gets it");
  line.flag("--offload", settings.job.offloaded, "Keep the optimizer's state on the host");
  line.choice("--optimizer", settings.optimizer, {"sgd", "momentum", "adamw"}, "For its state");
  line.flag("--no-overlap", settings.no_overlap, "The same as --overlap off");
  line.count("--samples", settings.samples, 0, trillion, "In an epoch, to cost a whole run");
  line.count("--epochs", settings.epochs, 1, trillion, "Of that run");
  line.flag("--forward-only", settings.forward_only, "Latency and memory of serving one batch");
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  settings.parallelism.plan = "auto";
  CommandLine line("Predicts what a network costs on a machine, and picks its plan.");
  add_job_flags(line, settings);
  add_machine_flags(line, settings);
  settings.parallelism.add_policy_flags(line);
  settings.parallelism.add_memory_flags(line);
  settings.parallelism.add_plan_flags(line, Parallelism::Auto::offered);
  line.choice("--goal", settings.goal, {"time", "cost"}, "What to make least");
  line.real("--efficiency", settings.least_efficiency, "Find the most workers that keep this");
  line.count("--rank", settings.rank, 0, 10'000, "List this many plans, the best first");
  line.flag("--json", settings.json, "Print the result as one line of JSON");
  line.path("--html", settings.html, "Also write a page with charts here");
  return line.run(argc, argv, [&] {
    const io::PlanReport report = Study(settings).report();
    if (!settings.html.empty()) io::save_text(settings.html, report.html());
    std::cout << (settings.json ? report.json() : report.table());
  });
}
