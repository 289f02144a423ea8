#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <dlpar/tune/bohb.hpp>
#include <dlpar/tune/scheduler.hpp>
#include <dlpar/tune/space.hpp>

#include "support/check.hpp"
#include "tune/toys.hpp"

namespace test_of_tune_schedule {

using namespace dlpar;
using namespace dlpar::tune;
using detail::Scheduler;
using test::check_throws;
using test::results_of;

struct Knobs {
  double rate = 0;
  float share = 0;
  int width = 0;
  std::string kind;
  int untouched = 7;
};

Space<Knobs> knobs() {
  return {log_uniform("rate", &Knobs::rate, 1e-4, 1), uniform("share", &Knobs::share, -1, 3),
          integer("width", &Knobs::width, -1, 2), choice("kind", &Knobs::kind, {"a", "b", "c"})};
}

Scheduler scheduler_of(const Schedule& schedule, const AnySampler& sampler, std::uint64_t seed,
                       const std::vector<Dimension>& space = knobs().dimensions()) {
  return {{space, schedule.trials(), {seed, sampler}}, schedule};
}

bool always(Index /*trial*/) { return true; }

using LossOf = FunctionRef<double(const Evaluation&)>;

/// With up to `parallel` tasks under way, which end in a random order.
History play(Scheduler scheduler, LossOf loss_of, Index parallel = 1, Index seed = 0) {
  test::Draw draw(seed);
  std::vector<Evaluation> running;
  while (true) {
    while (std::ssize(running) < parallel) {
      std::optional<Evaluation> task = scheduler.next(always);
      if (!task) break;
      running.push_back(*task);
    }
    if (running.empty()) return scheduler.history();
    std::swap(running[draw.between(0, std::ssize(running) - 1)], running.back());
    running.back().loss = loss_of(running.back());
    scheduler.record(running.back());
    running.pop_back();
  }
}

/// Noisy, with ties and failures.
double rough_loss(const Evaluation& task) {
  const Index noise = Random(task.trial).below(12, task.resource);
  return noise == 0 ? Evaluation{}.loss
                    : std::round(4 * task.point[0]) + static_cast<double>(noise % 3);
}

std::vector<Evaluation> ranked_at(const History& history, Index bracket, Index rung) {
  std::vector<Evaluation> ranked;
  for (const Evaluation& one : history.evaluations) {
    if (one.bracket == bracket && one.rung == rung) ranked.push_back(one);
  }
  std::sort(ranked.begin(), ranked.end(), std::mem_fn(&Evaluation::beats));
  return ranked;
}

std::set<Index> best_of(const std::vector<Evaluation>& ranked, Index count) {
  std::set<Index> trials;
  for (const Evaluation& one : ranked) {
    if (std::ssize(trials) < count && !one.has_failed()) trials.insert(one.trial);
  }
  return trials;
}

std::set<Index> trials_at(const History& history, Index bracket, Index rung) {
  std::set<Index> trials;
  for (const Evaluation& one : ranked_at(history, bracket, rung)) trials.insert(one.trial);
  return trials;
}

TEST_CASE("Hyperband's brackets follow the paper's formula") {
  const Schedule schedule = Hyperband{81, 3}.schedule();
  const std::vector<Bracket> expected{{{81, 1}, {27, 3}, {9, 9}, {3, 27}, {1, 81}},
                                      {{34, 3}, {11, 9}, {3, 27}, {1, 81}},
                                      {{15, 9}, {5, 27}, {1, 81}},
                                      {{8, 27}, {2, 81}},
                                      {{5, 81}}};
  CHECK(schedule.brackets == expected);
  CHECK(schedule.trials() == 143);
  CHECK(schedule.total_resource() == 1581);
  CHECK(SuccessiveHalving{81, 3}.schedule().total_resource() == 297);
  CHECK(Hyperband{.max_resource = 81, .sweeps = 2}.schedule().total_resource() == 2 * 1581);
  CHECK(RandomSearch{10, 4}.schedule().brackets == std::vector<Bracket>{{{4, 10}}});
}

TEST_CASE("no bracket and no trial is lost to rounding") {
  CHECK(Hyperband{243, 3}.schedule().brackets.size() == 6);
  CHECK(Hyperband{242, 3}.schedule().brackets.size() == 5);
  CHECK(Hyperband{1000, 10}.schedule().brackets.size() == 4);
  CHECK(Hyperband{729, 3}.schedule().brackets[0].back() == Rung{1, 729});
  CHECK(Hyperband{49, 7}.schedule().brackets[0].back() == Rung{1, 49});
  CHECK(Hyperband{100, 3}.schedule().brackets[0] ==
        Bracket{{81, 1}, {27, 4}, {9, 11}, {3, 33}, {1, 100}});
  CHECK(Hyperband{100, 3, 10}.schedule().brackets[0] == Bracket{{9, 11}, {3, 33}, {1, 100}});
  CHECK(Hyperband{1, 3}.schedule().brackets == std::vector<Bracket>{{{1, 1}}});

  test::Draw draw(1);
  for (int round = 0; round < 2000; ++round) {
    const Index most = draw.between(1, 3000);
    const Hyperband method{most, draw.between(2, 9), draw.between(1, draw.one_in(2) ? 1 : most)};
    const Schedule schedule = method.schedule();
    CHECK_NOTHROW(detail::validate(schedule));
    CHECK(schedule.brackets[0][0].resource >= method.min_resource);
    for (const Bracket& bracket : schedule.brackets) CHECK(bracket.back().resource == most);
  }
}

TEST_CASE("a method that makes no sense is refused") {
  check_throws<Error>([] { Hyperband{0}.schedule(); }, {"max_resource", "0"});
  check_throws<Error>([] { Hyperband{9, 1}.schedule(); }, {"eta", "1"});
  check_throws<Error>([] { Asha{9, 3, 10}.schedule(); }, {"min_resource", "10"});
  check_throws<Error>([] { RandomSearch{9, 0}.schedule(); }, {"trials"});
  check_throws<Error>([] { detail::validate(Hyperband{1'000'000'000, 2}.schedule()); }, {"trials"});
  check_throws<Error>([] { detail::validate(Schedule{{{{3, 2}, {1, 2}}}}); },
                      {"resource of a rung"});
}

TEST_CASE("a space maps the unit cube onto its settings, with both ends") {
  const Knobs low = knobs().at({0, 0, 0, 0});
  const Knobs middle = knobs().at({0.5, 0.5, 0.5, 0.5});
  const Knobs high = knobs().at({1, 1, 1, 1});
  CHECK(low.rate == doctest::Approx(1e-4).scale(0));
  CHECK(middle.rate == doctest::Approx(1e-2).scale(0));
  CHECK(high.rate == 1);
  CHECK(std::array{low.share, middle.share, high.share} == std::array{-1.F, 1.F, 3.F});
  CHECK(std::array{low.width, middle.width, high.width} == std::array{-1, 1, 2});
  CHECK(low.kind + middle.kind + high.kind == "abc");
  CHECK(middle.untouched == 7);

  const Space<Knobs> space = knobs();
  std::map<int, int> widths;
  for (Index i = 0; i < 4000; ++i)
    ++widths[space.at(RandomSampler::propose(space.dimensions(), Random(0).fork(i))).width];
  for (const int width : {-1, 0, 1, 2}) CHECK(std::abs(widths[width] - 1000) < 100);
}

TEST_CASE("a space that makes no sense is refused") {
  const auto refused = [](const Setting<Knobs>& setting, std::string_view words) {
    check_throws<Error>([&] { Space<Knobs>{uniform("x", &Knobs::share, 0, 1), setting}; }, {words});
  };
  refused(uniform("x", &Knobs::rate, 0, 1), "two settings are named \"x\"");
  refused(uniform("y", &Knobs::rate, 2, 1), "\"y\" has its low end above");
  refused(uniform("y", &Knobs::rate, 0, std::nan("")), "finite");
  refused(log_uniform("y", &Knobs::rate, 0, 1), "positive");
  refused(choice("y", &Knobs::width, {}), "no options");
  check_throws<Error>([] { knobs().at({0.5}); }, {"4 coordinates"});
}

TEST_CASE("exactly the best of each rung go on, however the results are timed") {
  test::Draw draw(2);
  for (Index round = 0; round < 30; ++round) {
    const Schedule schedule = Hyperband{draw.between(1, 40), draw.between(2, 4)}.schedule();
    const AnySampler sampler = round % 2 == 0
                                   ? AnySampler(RandomSampler{})
                                   : Bohb{.candidates = 4, .parallel = draw.between(1, 5)};
    const Scheduler fresh = scheduler_of(schedule, sampler, round);
    const History history = play(fresh, rough_loss);
    CHECK(results_of(play(fresh, rough_loss, draw.between(2, 50), round)) == results_of(history));

    for (Index bracket = 0; bracket < std::ssize(schedule.brackets); ++bracket) {
      const Bracket& rungs = schedule.brackets[bracket];
      CHECK(std::ssize(trials_at(history, bracket, 0)) == rungs[0].trials);
      for (Index rung = 1; rung < std::ssize(rungs); ++rung) {
        CHECK(trials_at(history, bracket, rung) ==
              best_of(ranked_at(history, bracket, rung - 1), rungs[rung].trials));
      }
    }
  }
}

TEST_CASE("a scheduler that is told any first part of the results ends as the unbroken one") {
  const std::array<std::pair<Schedule, AnySampler>, 3> searches{
      {{Hyperband{9}.schedule(), RandomSampler{}},
       {Hyperband{.max_resource = 9, .sweeps = 2}.schedule(), Bohb{.candidates = 4, .parallel = 2}},
       {Asha{9, 3, 1, 20}.schedule(), Bohb{.candidates = 4}}}};
  for (const auto& [schedule, sampler] : searches) {
    Scheduler resumed = scheduler_of(schedule, sampler, 3);
    const History whole = play(resumed, rough_loss);
    for (const Evaluation& result : whole.evaluations) {
      resumed.record(result);
      CHECK(results_of(play(resumed, rough_loss)) == results_of(whole));
    }
  }
}

TEST_CASE("ASHA promotes without waiting, and leaves no deserving trial behind") {
  const Scheduler fresh = scheduler_of(Asha{27, 3, 1, 100}.schedule(), RandomSampler{}, 0);
  const History serial = play(fresh, [](const Evaluation& task) { return task.point[0]; });
  CHECK(serial.evaluations[2].rung == 0);
  CHECK(serial.evaluations[3].rung == 1);

  for (const Index parallel : {1, 4, 200}) {
    const History history = play(fresh, rough_loss, parallel);
    CHECK(trials_at(history, 0, 0).size() == 100);
    for (Index rung = 1; rung < 4; ++rung) {
      const std::vector<Evaluation> below = ranked_at(history, 0, rung - 1);
      const std::set<Index> deserving = best_of(below, std::ssize(below) / 3);
      CHECK_FALSE(deserving.empty());
      CHECK(std::ranges::includes(trials_at(history, 0, rung), deserving));
    }
  }
}

TEST_CASE("BOHB closes in on a minimum, among numbers and choices") {
  const Space<Knobs> space = knobs();
  const auto bowl = [&](const Evaluation& task) {
    return std::hypot(task.point[0] - 0.8, task.point[1] - 0.3) +
           (space.at(task.point).kind == "b" ? 0 : 0.5);
  };
  const auto late_median = [&](const AnySampler& sampler) {
    std::vector<double> losses;
    for (const std::uint64_t seed : {0, 1, 2}) {
      const History history = play(
          scheduler_of(RandomSearch{1, 100}.schedule(), sampler, seed, space.dimensions()), bowl);
      for (const Evaluation& one : std::span(history.evaluations).last(40))
        losses.push_back(one.loss);
    }
    std::sort(losses.begin(), losses.end());
    return losses[losses.size() / 2];
  };
  CHECK(late_median(Bohb{}) < late_median(RandomSampler{}) / 2);
  check_throws<Error>([] { AnySampler{Bohb{.good_share = 1}}; }, {"good_share"});
}

}  // namespace test_of_tune_schedule
