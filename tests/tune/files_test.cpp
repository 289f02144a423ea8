#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include <dlpar/io/formats/chart/axis.hpp>
#include <dlpar/tune/files/journal.hpp>
#include <dlpar/tune/files/journal_file.hpp>
#include <dlpar/tune/files/search_report.hpp>
#include <dlpar/tune/messages.hpp>

#include "support/check.hpp"
#include "support/samples.hpp"
#include "support/temporary_folder.hpp"
#include "tune/toys.hpp"

namespace test_of_tune_files {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::tune;
namespace fs = std::filesystem;

struct SavableToy : Toy {
  void save(const fs::path& path) const {
    std::ofstream(path) << std::setprecision(17) << had << ' ' << noise;
  }
  void load(const fs::path& path) {
    if (!(std::ifstream(path) >> had >> noise)) throw FileError(path.string() + " is damaged");
  }
};

struct Run {
  SearchResult<Place> result;
  Index units = 0;
};

/// On one worker; `T` decides whether trials can wait on disk.
template <class T = SavableToy>
Run run(const SearchOptions& options, Index max_resource = 9, const Space<Place>& space = line()) {
  Run done;
  const auto make = [&](const Place& at) { return T{Toy{at.x, &done.units}}; };
  launch({.workers = 1}, [&](Group& world) {
    done.result = search(world, space, Hyperband{max_resource}, make, options);
  });
  return done;
}

/// Stops the search as a kill would, after so many results in all.
void break_off(const fs::path& folder, std::size_t results) {
  const auto stop = [&](const History& history) {
    if (history.evaluations.size() == results) throw Error("broken off");
  };
  check_throws<Error>([&] { run({.journal = io::journal(folder), .watch = stop}); },
                      {"broken off"});
}

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

History hostile_history() {
  History history{{{"=cmd|<b>"}, {"kind", Dimension::Kind::choice, 0, 1, {"-1", "@a,\"<i>\""}}},
                  SuccessiveHalving{3}.schedule()};
  history.evaluations = {{1, 0, 0, 1, 0.5, 2, "", {0.25, 0}},
                         {0, 0, 0, 1, Evaluation{}.loss, 1, "+<script>\x1b[2J\nx", {0.5, 1}},
                         {1, 0, 1, 3, -0.125, 4, "", {0.25, 0}}};
  history.resource_spent = 4;
  history.is_finished = true;
  return history;
}

TEST_CASE("a search that is broken off anywhere trains only what is missing") {
  const Run whole = run({});
  Index spent = 0;
  for (std::size_t done = 1; done <= whole.result.history.evaluations.size(); ++done) {
    spent += whole.result.history.cost_of(whole.result.history.evaluations[done - 1]);
    const TemporaryFolder folder;
    break_off(folder.path(), done);
    const Run resumed = run({.journal = io::journal(folder.path())});
    CHECK(results_of(resumed.result.history) == results_of(whole.result.history));
    CHECK(resumed.units == whole.units - spent);
    CHECK(names_in(folder.path()) ==
          std::set<std::string>{"journal.jsonl", resumed.result.saved_state.filename()});

    SavableToy winner{{resumed.result.settings.x}};
    resumed.result.restore(winner);
    CHECK(winner.train_to(whole.result.best.resource) == whole.result.best.loss);
  }
}

TEST_CASE("a trial whose state is not finite is trained again, and the search goes on") {
  struct Overflowed : SavableToy {
    explicit Overflowed(const Toy& toy) : SavableToy{toy} {}
    static void save(const fs::path& /*path*/) { throw DivergenceError("a state is not finite"); }
  };
  const TemporaryFolder folder;
  CHECK(results_of(run<Overflowed>({.journal = io::journal(folder.path())}).result.history) ==
        results_of(run({}).result.history));
}

TEST_CASE("a journal that is cut at any byte, and has lost its states, gives the same result") {
  const TemporaryFolder first;
  const Run whole = run({.journal = io::journal(first.path())}, 3);
  const std::string bytes = first.read("journal.jsonl");
  for (std::size_t size = 0; size <= bytes.size(); size += size + 120 < bytes.size() ? 7 : 1) {
    const TemporaryFolder folder;
    folder.write("journal.jsonl", bytes.substr(0, size));
    CHECK(results_of(run({.journal = io::journal(folder.path())}, 3).result.history) ==
          results_of(whole.result.history));
    CHECK(run<Toy>({.journal = io::journal(folder.path())}, 3).units == 0);
  }
}

TEST_CASE("with a journal only running trials are in memory, and only hopeful ones on disk") {
  struct Counted : SavableToy {
    std::shared_ptr<int> alive;
  };
  const TemporaryFolder folder;
  const auto alive = std::make_shared<int>();
  std::size_t most_files = 0;
  const auto make = [&](const Place& at) {
    CHECK(alive.use_count() == 1);
    most_files = std::max(most_files, names_in(folder.path()).size());
    return Counted{{{at.x}}, alive};
  };
  launch({.workers = 1}, [&](Group& world) {
    search(world, line(), SuccessiveHalving{81}, make, {.journal = io::journal(folder.path())});
  });
  CHECK(most_files == 1 + 27);
}

TEST_CASE("another search's journal is refused, and left as it was") {
  const TemporaryFolder folder;
  break_off(folder.path(), 10);
  const std::string bytes = folder.read("journal.jsonl");
  const auto names = names_in(folder.path());
  const Journal journal = io::journal(folder.path());
  const auto refused = [&](FunctionRef<void()> work, std::string_view part) {
    check_throws<FileError>(work, {"journal.jsonl", "another search's", part});
  };
  refused([&] { run({.seed = 1, .journal = journal}); }, "seed");
  refused([&] { run({.sampler = Bohb{}, .journal = journal}); }, "sampler");
  refused([&] { run({.journal = journal, .label = "other data"}); }, "other data");
  refused([&] { run({.journal = journal}, 27); }, "brackets");
  refused([&] { run({.journal = journal}, 9, {uniform("x", &Place::x, 0, 2)}); }, "x: uniform 0 2");
  CHECK(folder.read("journal.jsonl") == bytes);
  CHECK(names_in(folder.path()) == names);
}

TEST_CASE("a damaged or busy journal is refused, with its line") {
  const TemporaryFolder folder;
  break_off(folder.path(), 9);
  const std::string good = folder.read("journal.jsonl");
  const SearchOptions options{.journal = io::journal(folder.path())};
  const auto refused = [&](const std::string& bytes,
                           std::initializer_list<std::string_view> words) {
    folder.write("journal.jsonl", bytes);
    check_throws<FileError>([&] { run(options); }, words);
    CHECK(folder.read("journal.jsonl") == bytes);
  };
  refused("my notes", {"line 1"});
  refused("{\"dlpar.journal\": 3}\n", {"version 3"});
  refused(good + "{\"trial\n", {"line 11"});
  refused(good + good.substr(good.find('\n') + 1), {"line 11", "trial 0 is not due"});
  {
    const detail::LogFile held(options.journal.file);
    REQUIRE(held.try_lock());
    refused(good, {"still running"});
  }
  for (const std::string& name : names_in(folder.path())) folder.write(name, "?");
  folder.write("journal.jsonl", good);
  check_throws<Error>([&] { run(options); }, {"-at-1 is damaged"});
  CHECK(folder.read("journal.jsonl") == good);
}

TEST_CASE("a journal of version 1 goes on, also after an editor has saved it") {
  const std::string original = fixture_bytes("journal_v1.jsonl");
  std::string edited = "\xef\xbb\xbf";
  for (const char c : original) edited += c == '\n' ? "\r\n\r\n" : std::string(1, c);
  const Run whole = run<Toy>({});
  for (const std::string& bytes : {original, edited}) {
    const TemporaryFolder folder;
    folder.write("journal.jsonl", bytes);
    const auto kept = results_of(io::read_search(folder.path()));
    const Run resumed = run<Toy>({.journal = io::journal(folder.path())});
    CHECK(std::ssize(kept) == std::ranges::count(original, '\n') - 1);
    CHECK(std::ranges::includes(results_of(resumed.result.history), kept));
    CHECK(resumed.units < whole.units);
    CHECK(resumed.result.history.evaluations.size() == whole.result.history.evaluations.size());
    CHECK(resumed.result.settings.x == whole.result.settings.x);
  }
}

TEST_CASE("a journal's line gives back every digit and letter") {
  Draw draw(4);
  const detail::SearchIdentity identity{{"label", "a \"b\"\n\\ é"}};
  for (int round = 0; round < 300; ++round) {
    const auto real = [&] { return detail::fine_uniform(draw.fork(), 0); };
    Evaluation written{.trial = draw.between(0, 999'999),
                       .resource = draw.between(1, 1'000'000'000),
                       .seconds = real(),
                       .point = {real(), real() * 1e-200}};
    if (draw.one_in(2)) {
      written.loss = std::ldexp(real() - 0.5, static_cast<int>(draw.between(-900, 900)));
    } else {
      for (Index i = draw.between(0, 20); i > 0; --i)
        written.failure += static_cast<char>(draw.between(0, 127));
    }
    Evaluation read;
    const std::string bytes = detail::journal_heading(identity) + detail::journal_line(written);
    CHECK(detail::replay_journal("j", bytes, identity,
                                 [&](const Evaluation& one) { read = one; }) == bytes.size());
    CHECK(detail::packed(read) == detail::packed(written));
  }
}

TEST_CASE("names and failures stay text in the CSV file and on the page") {
  const TemporaryFolder folder;
  io::save_search_csv(hostile_history(), folder.path() / "all.csv");
  const std::string csv = folder.read("all.csv");
  CHECK(csv ==
        "trial,bracket,resource,loss,seconds,\"'=cmd|<b>\",\"kind\",failure\n"
        "0,0,1,,1,0.5,\"'@a,\"\"<i>\"\"\",\"'+<script> [2J x\"\n"
        "1,0,1,0.5,2,0.25,-1,\n"
        "1,0,3,-0.125,4,0.25,-1,\n");

  io::save_search_html(hostile_history(), folder.path() / "page.html", "</title><u>");
  const std::string page = folder.read("page.html");
  for (const char* markup : {"<b>", "<i>", "<script", "<u>", "src=", "href=", "nan", "inf"})
    CHECK_MESSAGE(!contains(page, markup), std::string(markup));
  for (const char* words :
       {"=cmd|&#60;b&#62;", "+&#60;script&#62;", "<svg", "trial 1", "2 of 3 trials, 1 failed"})
    CHECK_MESSAGE(contains(page, words), std::string(words));
}

TEST_CASE("no poor trial decides the axis of the losses") {
  for (const double poor : {5.0, 1e30, std::numeric_limits<double>::max()}) {
    for (const double least : {-1.0, 0.0, 0.1}) {
      const detail::ChartAxis axis =
          detail::axis_for_the_least("loss", {least + 0.02, poor, least, least + 0.03});
      CHECK(axis.share_at(least + 0.03) - axis.share_at(least) > 0.7);
      CHECK(axis.share_at(least) >= 0);
      CHECK(axis.share_at(least + 0.03) <= 1 + 1e-9);
    }
  }
  for (const std::vector<double>& losses : std::vector<std::vector<double>>{
           {0}, {1, 1}, {1e-320, 1e308}, {-1e308, 1e308}, {1e-200, 1e200}, {1e305, 1e308}}) {
    const detail::ChartAxis axis = detail::axis_for_the_least("loss", losses);
    CHECK(axis.low < axis.high);
    CHECK(axis.ticks.size() >= 2);
    CHECK(axis.ticks.size() <= 13);
  }
}

TEST_CASE("the leaderboard ends with the best trials in order") {
  const TemporaryFolder folder;
  std::FILE* file = std::fopen((folder.path() / "log").c_str(), "w");
  Leaderboard(5, file)(hostile_history());
  std::fclose(file);
  const std::string log = folder.read("log");
  CHECK(log.starts_with("2 of 3 trials, 1 failed; resource 4 of 5\n"));
  CHECK(log.find("-0.125") < log.rfind("failed"));
  CHECK(std::count(log.begin(), log.end(), '\n') == 4);
}

}  // namespace test_of_tune_files
