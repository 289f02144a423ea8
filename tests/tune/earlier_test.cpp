#include <cmath>
#include <fstream>
#include <string>

#include <dlpar/tune/files/journal.hpp>
#include <dlpar/tune/messages.hpp>

#include "support/check.hpp"
#include "support/samples.hpp"
#include "support/temporary_folder.hpp"
#include "tune/toys.hpp"

namespace test_of_tune_earlier {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::tune;

struct Knobs {
  double lr = 0.01;
  double decay = 0.5;
  Index width = 20;
  std::string kind = "b";
};

Space<Knobs> knobs() {
  return {log_uniform("lr: the rate", &Knobs::lr, 1e-5, 1), uniform("decay", &Knobs::decay, -1, 1),
          integer("width", &Knobs::width, 1, 64),
          choice("kind", &Knobs::kind, {"a", "b", "c [d]"})};
}

struct Bowl {
  Knobs at;
  double offset = 0;

  double train_to(Index resource) const {
    return offset + std::abs(std::log10(at.lr) + 2) + std::abs(at.decay - 0.5) +
           std::abs(static_cast<double>(at.width) - 20) / 40 + (at.kind == "b" ? 0 : 0.5) +
           1 / static_cast<double>(resource);
  }
};

template <Method M = Hyperband>
SearchResult<Knobs> run(const Space<Knobs>& space, const SearchOptions& options,
                        const M& method = {27}, int workers = 1, double offset = 0) {
  SearchResult<Knobs> result;
  launch({.workers = workers}, [&](Group& world) {
    auto own =
        search(world, space, method, [&](const Knobs& at) { return Bowl{at, offset}; }, options);
    if (world.rank() == 0) result = own;
  });
  return result;
}

Point first_point(const History& history, Index trial) {
  for (const Evaluation& result : history.evaluations) {
    if (result.trial == trial) return result.point;
  }
  return {};
}

TEST_CASE("a search begins with the best settings of an earlier one") {
  const History earlier = run(knobs(), {}).history;
  const SearchOptions options{.seed = 1, .sampler = Bohb{}, .earlier = earlier};
  const History later = run(knobs(), options).history;
  const std::vector<Evaluation> leaders = earlier.leaders(5);
  for (Index trial = 0; trial < 5; ++trial)
    CHECK(first_point(later, trial) == leaders[trial].point);
  CHECK(later.resource_spent == later.schedule.total_resource());
  CHECK(results_of(run(knobs(), options, Hyperband{27}, 3).history) == results_of(later));
}

TEST_CASE("a sampler learns from an earlier search whose losses have another level") {
  double cold = 0;
  double warm = 0;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    const History earlier = run(knobs(), {seed + 100}, RandomSearch{1, 100}, 1, 50).history;
    // Of the trials after the repeated ones.
    const auto total_loss = [&](const History& given) {
      double sum = 0;
      const SearchOptions options{.seed = seed, .sampler = Bohb{}, .earlier = given};
      for (const Evaluation& result :
           run(knobs(), options, RandomSearch{1, 45}).history.evaluations)
        sum += result.trial >= 5 && result.trial < 15 ? result.loss : 0;
      return sum;
    };
    cold += total_loss({});
    warm += total_loss(earlier);
  }
  CHECK(warm < 0.85 * cold);
}

TEST_CASE("settings are carried over by name and value") {
  const SearchResult<Knobs> earlier = run(knobs(), {});
  const Space<Knobs> other{
      choice("kind", &Knobs::kind, {"z", "c [d]", "a", "b"}), uniform("new", &Knobs::decay, 0, 1),
      integer("width", &Knobs::width, -5, 99), uniform("lr: the rate", &Knobs::lr, 1e-6, 2)};
  const Knobs first = other.at(first_point(run(other, {.earlier = earlier.history}).history, 0));
  CHECK(first.kind == earlier.settings.kind);
  CHECK(first.width == earlier.settings.width);
  CHECK(first.lr == doctest::Approx(earlier.settings.lr));

  const auto refused = [&](const Space<Knobs>& space, const char* words) {
    check_throws<Error>([&] { run(space, {.earlier = earlier.history}, Hyperband{27}, 2); },
                        {words});
  };
  refused({uniform("other", &Knobs::decay, 0, 1)}, "no setting has the name");
  refused({uniform("decay", &Knobs::decay, 2, 3)}, "none of the earlier search's settings");
}

TEST_CASE("a journal is read without its search") {
  const auto reads_back = [](const Method auto& method) {
    const TemporaryFolder folder;
    const History kept = run(knobs(), {.journal = io::journal(folder.path())}, method).history;
    std::ofstream(folder.path() / "journal.jsonl", std::ios::app) << R"({"trial": 3, "reso)";
    const std::string bytes = folder.read("journal.jsonl");
    const History read = io::read_search(folder.path());
    CHECK(read.dimensions == kept.dimensions);
    CHECK(read.schedule.brackets == kept.schedule.brackets);
    CHECK(read.schedule.asynchronous_eta == kept.schedule.asynchronous_eta);
    CHECK(detail::packed(read.evaluations) == detail::packed(kept.evaluations));
    CHECK(folder.read("journal.jsonl") == bytes);
  };
  reads_back(Hyperband{9});
  reads_back(Asha{9, 3, 1, 20});
}

TEST_CASE("what is no journal is refused") {
  const TemporaryFolder folder;
  const auto refused = [&](const char* words) {
    check_throws<FileError>([&] { io::read_search(folder.path()); }, {"journal.jsonl", words});
  };
  refused("");
  const auto write = [&](const char* brackets, const char* setting) {
    std::ofstream(folder.path() / "journal.jsonl")
        << R"({"dlpar.journal": 1, "settings": "1", "brackets": ")" << brackets
        << R"(", "setting 1": ")" << setting << "\"}\n";
  };
  write("3x1 1x3", "x: normal 0 1");
  refused("is not a setting");
  write("3x1 1x", "x: uniform 0 1");
  refused("are not brackets");
  write("3x1 1x3", "x: uniform 0 1");
  CHECK(io::read_search(folder.path()).dimensions == line().dimensions());
  std::ofstream(folder.path() / "journal.jsonl") << "";
  refused("is empty");
}

}  // namespace test_of_tune_earlier
