// Records learning curves on Fashion-MNIST, and replays searches on a surrogate of them.
// searches.py fits that, runs the replay beside Optuna's, and draws both.

#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

#include <dlpar/io.hpp>

#include "fashion_search.hpp"
#include "parallelism.hpp"

using namespace dlpar;

namespace {

constexpr Index max_resource = 81;
constexpr std::array<Index, 5> rungs{1, 3, 9, 27, max_resource};
constexpr std::size_t dimensions = 6;

struct Settings {
  Cluster cluster;
  std::string curves = "benchmarks/learning_curves.txt";
  std::string data = fashion::default_folder;
  std::string journal;
  std::string surrogate;
  Index record = 0;
  Index epochs = 2;
  Index seeds = 50;
};

/// Takes every trial through every rung.
struct EveryRung {
  Index trials;

  tune::Schedule schedule() const {
    tune::Bracket bracket;
    for (const Index resource : rungs) bracket.push_back({1, resource});
    return {std::vector(trials, bracket)};
  }
};

struct Curve {
  tune::Point point = tune::Point(dimensions);
  std::map<Index, double> errors = {};  // by resource; 1 once it has diverged
};

void record(const Settings& settings) {
  const fashion::Study study{fashion::Study::read(settings.data), settings.epochs, max_resource, 0};
  tune::SearchOptions options{.watch = tune::Leaderboard{}};
  if (!settings.journal.empty()) options.journal = io::journal(settings.journal);
  launch(settings.cluster.launch_options(), [&](Group& world) {
    const auto result =
        tune::search(world, fashion::space(), EveryRung{settings.record}, study, options);
    if (world.rank() != 0) return;
    std::vector<Curve> curves(settings.record);
    for (const tune::Evaluation& one : result.history.evaluations) {
      curves[one.trial].point = one.point;
      if (!one.has_failed()) curves[one.trial].errors[one.resource] = one.loss;
    }
    std::ostringstream table;
    table << "# A point of examples/fashion_search.hpp, and its validation error after 1, 3, 9, 27 "
             "and 81\n"
          << "# of 81 parts of " << settings.epochs << " epochs; 1 once it has diverged.\n"
          << std::fixed << std::setprecision(4);
    for (Curve& curve : curves) {
      for (const double coordinate : curve.point) table << coordinate << ' ';
      for (const Index resource : rungs)
        table << curve.errors.try_emplace(resource, 1).first->second
              << (resource < max_resource ? ' ' : '\n');
    }
    io::save_text(settings.curves, table.str());
  });
}

/// The Gaussian processes of surrogate.py, from the numbers that it writes.
class Surrogate {
 public:
  explicit Surrogate(const std::string& path) {
    std::ifstream file(path);
    const auto read = [&](std::size_t count) {
      std::vector<double> numbers(count);
      for (double& number : numbers) file >> number;
      if (!file) throw FileError(path + ": is no surrogate; searches.py writes one");
      return numbers;
    };
    std::size_t count = 0;
    file >> floor_ >> count;
    while (points_.size() < count) points_.push_back(read(dimensions));
    for (const Index resource : rungs)
      fits_[resource] = {read(1)[0], read(dimensions), read(count)};
  }

  double error_at(const tune::Point& point, Index resource) const {
    const Fit& fit = fits_.at(resource);
    double sum = fit.mean;
    for (std::size_t i = 0; i < points_.size(); ++i) {
      double squares = 0;
      for (std::size_t d = 0; d < dimensions; ++d)
        squares += std::pow((point[d] - points_[i][d]) / fit.lengths[d], 2);
      const double distance = std::sqrt(5 * squares);
      sum += fit.weights[i] * (1 + distance + distance * distance / 3) * std::exp(-distance);
    }
    return floor_ + std::exp(sum);
  }

 private:
  struct Fit {
    double mean;
    std::vector<double> lengths;
    std::vector<double> weights;
  };

  double floor_ = 0;
  std::vector<tune::Point> points_;
  std::map<Index, Fit> fits_;
};

struct Replayed {
  const Surrogate* surrogate;
  tune::Point point;

  double train_to(Index resource) const { return surrogate->error_at(point, resource); }
};

struct Coordinates {
  tune::Point point = tune::Point(dimensions);
};

tune::Space<Coordinates> unit_cube() {
  std::vector<tune::Setting<Coordinates>> sides;
  sides.reserve(dimensions);
  for (std::size_t d = 0; d < dimensions; ++d)
    sides.push_back({{std::to_string(d)}, [d](Coordinates& all, double x) { all.point[d] = x; }});
  return tune::Space(sides);
}

/// A line of JSON: each time that the least error fell, with the resource spent by then.
void print_progress(const std::string& method, const tune::History& history) {
  std::cout << R"({"method": ")" << method << R"(", "progress": [[0, 1])";
  Index spent = 0;
  double least = 1;
  for (const tune::Evaluation& result : history.evaluations) {
    spent += history.cost_of(result);
    if (result.loss >= least) continue;
    least = result.loss;
    std::cout << ", [" << spent << ", " << least << ']';
  }
  std::cout << "]}\n";
}

/// Successive halving of 81 trials, again and again.
struct RepeatedHalving {
  Index times;

  tune::Schedule schedule() const {
    return {std::vector(times, tune::SuccessiveHalving{max_resource}.schedule().brackets[0])};
  }
};

void replay(const Settings& settings) {
  const Surrogate surrogate(settings.surrogate);
  const auto make = [&](const Coordinates& at) { return Replayed{&surrogate, at.point}; };
  launch({.workers = 1, .across_processes = false}, [&](Group& world) {
    for (std::uint64_t seed = 0; std::cmp_less(seed, settings.seeds); ++seed) {
      const auto run = [&](const char* name, const tune::Method auto& method,
                           const tune::AnySampler& sampler = tune::RandomSampler{}) {
        print_progress(name,
                       tune::search(world, unit_cube(), method, make, {seed, sampler}).history);
      };
      // Each gets about 16,000 units.
      const tune::Hyperband hyperband{.max_resource = max_resource, .sweeps = 10};

      run("successive halving", RepeatedHalving{54});
      run("ASHA", tune::Asha{.max_resource = max_resource, .trials = 4000});
      run("Hyperband", hyperband);
      run("BOHB", hyperband, tune::Bohb{});
    }
  });
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CommandLine command_line("Replays searches on a surrogate of learning curves, or records some.");
  command_line.path("--curves", settings.curves, "The table that is recorded");
  command_line.path("--surrogate", settings.surrogate, "What is replayed, from searches.py");
  command_line.count("--seeds", settings.seeds, 1, 1'000'000, "Of the replay");
  command_line.count("--record", settings.record, 1, 100'000,
                     "Trains so many trials, and writes the table");
  command_line.count("--epochs", settings.epochs, 1, 1'000'000, "Of each");
  command_line.count("--workers", settings.cluster.workers, 1, 4096, "That record");
  command_line.path("--data", settings.data, "Folder with the MNIST-format files");
  command_line.path("--journal", settings.journal, "Folder from which a recording goes on");
  return command_line.run(argc, argv, [&] {
    if (settings.record > 0) return record(settings);
    if (settings.surrogate.empty()) throw Error("give --record or --surrogate");
    replay(settings);
  });
}
