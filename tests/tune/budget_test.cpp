#include <atomic>
#include <set>
#include <string>

#include <dlpar/dlpar.hpp>
#include <dlpar/tune/files/journal.hpp>
#include <dlpar/tune/files/search_report.hpp>

#include "support/check.hpp"
#include "support/samples.hpp"
#include "support/temporary_folder.hpp"
#include "tune/toys.hpp"

namespace test_of_tune_budget {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::tune;

struct Widths {
  double lr = 0;
  Index first = 1;
  Index second = 1;
  Index kernel = 1;
};

Space<Widths> widths(Index most_kernel = 3) {
  return {uniform("lr", &Widths::lr, 0, 1), integer("first", &Widths::first, 1, 1000),
          integer("second", &Widths::second, 1, 1000),
          integer("kernel", &Widths::kernel, 1, most_kernel)};
}

auto network(const Widths& at) {
  return Sequential{Input{1, 4, 4}, Conv2d{at.first, at.kernel}, ReLU{},
                    Flatten{},      Linear{at.second},           ReLU{},
                    Linear{2}};
}

perf::Device chip() { return {"<chip>", 1e9, 1e9}; }

perf::Prediction pass_of(const Widths& at, Index batch = 1) {
  return perf::predict_inference(network(at), chip(), batch);
}

/// Wider is better, so every sampler presses against the budget.
struct Wide {
  Widths at;
  double train_to(Index resource) const {
    return 1 / static_cast<double>(at.first * at.second) +
           std::abs(at.lr - 0.5) / static_cast<double>(1000 * resource);
  }
};

SearchResult<Widths> run(const Space<Widths>& space, const SearchOptions& options = {},
                         int workers = 1) {
  std::vector<SearchResult<Widths>> results(workers);
  launch({.workers = workers}, [&](Group& world) {
    results[world.rank()] =
        search(world, space, Hyperband{9}, [](const Widths& at) { return Wide{at}; }, options);
  });
  CHECK(results.back().best.footprint == results[0].best.footprint);
  CHECK(results.back().history.budget == results[0].history.budget);
  return results.back();
}

TEST_CASE("no trial is over the budget, and the schedule is still filled") {
  for (Index round = 0; round < 6; ++round) {
    Draw draw(round);
    const Index batch = draw.between(1, 8);
    const perf::Prediction some =
        pass_of({0, draw.between(50, 400), draw.between(50, 400), 2}, batch);
    const Budget budget{chip(), batch, round % 3 == 0 ? 0 : some.step_seconds,
                        round % 3 == 1 ? 0 : some.memory_bytes};
    const Space<Widths> space = within(budget, widths(), network);
    SearchOptions options{.seed = static_cast<std::uint64_t>(round)};
    if (round % 2 == 1) options.sampler = Bohb{};
    const History history = run(space, options).history;
    CHECK(history.resource_spent == history.schedule.total_resource());
    for (const Evaluation& result : history.evaluations) {
      const perf::Prediction pass = pass_of(space.at(result.point), batch);
      CHECK(result.footprint == Footprint{pass.step_seconds, pass.memory_bytes});
      CHECK((budget.seconds == 0 || pass.step_seconds <= 0.65 * budget.seconds));
      CHECK((budget.memory_bytes == 0 || pass.memory_bytes <= 0.65 * budget.memory_bytes));
    }
    CHECK(results_of(run(space, options, 3).history) == results_of(history));
  }
}

TEST_CASE("a budget that everything keeps changes no trial") {
  CHECK(results_of(run(within({chip(), 1, 1e3}, widths(), network)).history) ==
        results_of(run(widths()).history));
}

TEST_CASE("a budget that chance would never meet still varies the other settings") {
  const double seconds = pass_of({0, 2, 2, 3}).step_seconds;
  const Space<Widths> space =
      within({.device = chip(), .seconds = seconds, .headroom = 0}, widths(), network);
  std::set<double> rates;
  const History history = run(space).history;
  for (const Evaluation& result : history.evaluations) {
    CHECK(pass_of(space.at(result.point)).step_seconds <= seconds);
    rates.insert(space.at(result.point).lr);
  }
  CHECK(std::ssize(rates) == history.schedule.trials());
}

TEST_CASE("settings that make no network are passed over") {
  const Space<Widths> space = within({chip(), 1, 1e3}, widths(9), network);
  for (const Evaluation& result : run(space).history.evaluations)
    CHECK(space.at(result.point).kernel <= 4);
}

TEST_CASE("a budget that cannot be kept is refused before any training") {
  std::atomic<int> made = 0;
  const auto make = [&](const Widths& at) {
    ++made;
    return Wide{at};
  };
  const auto search_in_vain = [&] {
    launch({.workers = 2}, [&](Group& world) {
      search(world, within({chip(), 1, 1e-12}, widths(), network), Hyperband{9}, make);
    });
  };
  check_throws<Error>(search_in_vain,
                      {"no settings keep the budget of 1e-09 ms", "on <chip>", "the lightest"});
  CHECK(made == 0);
  const auto refused = [](const Budget& budget, const char* words) {
    check_throws<Error>([&] { within(budget, widths(), network); }, {words});
  };
  refused({chip()}, "needs seconds or memory_bytes");
  refused({chip(), 0, 1}, "batch");
  refused({chip(), 1, -1}, "seconds");
  refused({chip(), 1, 1, 0, 1}, "headroom");
  const Budget ample{chip(), 1, 1};
  check_throws<Error>([&] { within(ample, within(ample, widths(), network), network); },
                      {"one budget"});
}

TEST_CASE("a journal goes on under a budget only if its trials keep it") {
  const TemporaryFolder folder;
  const SearchOptions options{.journal = io::journal(folder.path())};
  const double seconds = pass_of({0, 300, 300, 2}).step_seconds;
  const auto under = [](double limit) { return within({chip(), 1, limit}, widths(), network); };
  const SearchResult<Widths> first = run(under(seconds), options);
  const std::string journal = folder.read("journal.jsonl");
  CHECK(run(under(0.9 * seconds), options).best.footprint == first.best.footprint);
  check_throws<FileError>([&] { run(under(seconds / 10), options); },
                          {"journal.jsonl", "the budget is"});
  CHECK(folder.read("journal.jsonl") == journal);

  const History tighter = run(under(seconds / 10), {.earlier = first.history}).history;
  for (const Evaluation& result : tighter.evaluations)
    CHECK(result.footprint.seconds <= seconds / 10);
}

TEST_CASE("the reports show the loss against the budget") {
  const TemporaryFolder folder;
  const History history = run(within({chip(), 1, 0.002}, widths(), network)).history;
  io::save_search_html(history, folder.path() / "page.html");
  const std::string page = folder.read("page.html");
  for (const char* words : {"The budget is 2 ms for a batch of 1 on &#60;chip&#62;", "latency, ms",
                            ">budget<", ">second</text>"})
    CHECK_MESSAGE(contains(page, words), std::string(words));
  io::save_search_csv(history, folder.path() / "all.csv");
  const std::string csv = folder.read("all.csv");
  CHECK(contains(csv, "\"kernel\",latency,memory_bytes,failure\n"));
  CHECK(contains(csv, ',' + detail::exact_text(history.evaluations[0].footprint.seconds) + ','));
}

}  // namespace test_of_tune_budget
