#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <stdexcept>
#include <thread>

#include <dlpar/tune/files/trainer_trial.hpp>

#include "support/training.hpp"
#include "support/worlds.hpp"
#include "tune/toys.hpp"

namespace test_of_tune_search {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::tune;
using namespace std::chrono_literals;

/// The loss is the sum of its workers' ranks and `x`.
struct Together {
  Group& group;
  double x;

  double train_to(Index /*resource*/) const {
    if (x < 0.3 && group.rank() == group.size() - 1) throw std::runtime_error("the last gives up");
    std::array sum{x + group.rank()};
    Ring::all_reduce(group, sum);
    return sum[0];
  }
};

struct Scripted {
  std::function<double()> loss;
  double train_to(Index /*resource*/) const { return loss(); }
};

/// Gives trial i the x of i / 10. It is for one bracket.
struct InOrder {
  Index parallel = 1;

  static std::string name() { return "in order"; }
  static Point propose(std::span<const Dimension> /*space*/,
                       std::span<const Evaluation* const> known, Random /*random*/) {
    return {static_cast<double>(known.size()) / 10};
  }
};

auto make_small_trainer(Group& group, double lr) {
  const Sequential net{Input{4}, Linear{6}, ReLU{}, Dropout{0.2}, Linear{3}};
  return make_trainer<Hybrid<>, Cpu<double>>(group, net, SoftmaxCrossEntropy{}, Sgd{lr, 0.9});
}

const FitOptions whole_run{.epochs = 3, .batch = 8, .schedule = CosineDecay{}};

TEST_SUITE("everywhere") {
  TEST_CASE("a seed fixes the result for any number of parallel trials") {
    for (const AnySampler& sampler :
         {AnySampler(RandomSampler{}), AnySampler(Bohb{.candidates = 4})}) {
      const auto run = [&](Group& world, std::uint64_t seed) {
        return search(world, line(), Hyperband{27}, make_toy, {seed, sampler});
      };
      on_every_world([&](Group& world) {
        const auto result = run(world, 5);
        Group alone = world.split(world.rank());
        const auto expected = run(alone, 5);
        CHECK(results_of(result.history) == results_of(expected.history));
        CHECK(result.best.trial == expected.best.trial);
        CHECK(result.settings.x == result.best.point[0]);
        CHECK(result.history.resource_spent == Hyperband{27}.schedule().total_resource());
        if (world.size() == 1) CHECK(run(alone, 6).settings.x != result.settings.x);
      });
    }
  }

  TEST_CASE("promoted trials go on from where they were") {
    launch_at_least(3, [](Group& world) {
      const auto units_of = [&](const auto& method) {
        std::array units{Index{0}};
        search(world, line(), method, [&](const Place& at) { return Toy{at.x, &units[0]}; });
        Ring::all_reduce(world, units);
        return units[0];
      };
      CHECK(units_of(SuccessiveHalving{81, 3}) == 297);
      CHECK(units_of(Hyperband{81, 3}) == 1581);
    });
  }

  TEST_CASE("a trial has its own group, and one worker's failure fails only that trial") {
    for (const int each : {2, 3}) {
      // A trial group lies in one process, or spans whole ones.
      const int threads = processes() % each == 0 ? 1 : 2 * each;
      launch_at_least(threads * processes(), [&](Group& world) {
        const auto result =
            search(world, line(), Asha{9, 3, 1, 20},
                   [](const Place& at, Group& group) { return Together{group, at.x}; },
                   {.workers_per_trial = each});
        int failures = 0;
        for (const Evaluation& one : result.history.evaluations) {
          if (one.point[0] >= 0.3) {
            CHECK(one.loss == doctest::Approx(each * (one.point[0] + (each - 1) / 2.0)));
            continue;
          }
          ++failures;
          CHECK(one.rung == 0);
          CHECK_MESSAGE(one.failure.find("the last gives up") != std::string::npos, one.failure);
        }
        CHECK(failures > 0);
        CHECK(result.settings.x >= 0.3);
      });
    }
  }

  TEST_CASE("trainers give the same losses alone and in groups") {
    const auto data = random_samples({4}, 3, 30);
    const auto make = [&](const Place& at, Group& group) {
      return TrainerTrial(make_small_trainer(group, at.x / 4), data, data, {whole_run, 9});
    };
    launch_at_least(2, [&](Group& world) {
      const auto alone = search(world, line(), SuccessiveHalving{9}, make);
      const auto together =
          search(world, line(), SuccessiveHalving{9}, make, {.workers_per_trial = world.size()});
      CHECK(together.best.trial == alone.best.trial);
      CHECK(together.best.loss == doctest::Approx(alone.best.loss).epsilon(1e-10));
    });
  }
}

TEST_CASE("a method and trials that differ in their greatest resource are refused") {
  const auto data = random_samples({4}, 3, 30);
  const auto make = [&](const Place& at, Group& group) {
    return TrainerTrial(make_small_trainer(group, at.x / 4), data, data, {whole_run, 9});
  };
  for (const Index most : {3, 27}) {
    const auto run = [&](Group& world) { search(world, line(), SuccessiveHalving{most}, make); };
    check_throws<Error>([&] { on_one_worker(run); },
                        {"max_resource is " + std::to_string(most), "a trial's is 9"});
  }
}

TEST_CASE("ASHA takes a trial to the end, however few there are") {
  on_one_worker([](Group& world) {
    for (const Index trials : {1, 2, 20, 80}) {
      const History history = search(world, line(), Asha{.trials = trials}, make_toy).history;
      CHECK(std::ranges::any_of(history.evaluations,
                                [](const Evaluation& one) { return one.resource == 81; }));
    }
  });
}

TEST_CASE("NaN and a throwing trial rank last, in every order") {
  const std::array<std::function<double()>, 5> outcomes{
      [] { return 0.055; }, [] { return std::nan(""); }, [] { return 0.054; },
      []() -> double { throw std::runtime_error("out of luck"); }, [] { return -HUGE_VAL; }};
  std::array order{0, 1, 2, 3, 4};
  on_one_worker([&](Group& world) {
    do {
      const auto make = [&](const Place& at) {
        return Scripted{outcomes.at(order.at(std::lround(10 * at.x)))};
      };
      const auto result =
          search(world, line(), SuccessiveHalving{3, 3, 1, 5}, make, {.sampler = InOrder{}});
      CHECK(result.best.loss == 0.054);
      REQUIRE(result.history.evaluations.size() == 6);
      CHECK(result.history.evaluations.back().loss == 0.054);
      const auto thrower = std::find(order.begin(), order.end(), 3) - order.begin();
      CHECK(result.history.evaluations[thrower].failure == "out of luck");
    } while (std::next_permutation(order.begin(), order.end()));
  });
}

TEST_CASE("the winner is the least loss at any rung, and is restored to that rung") {
  struct Overfitting {
    Index had = 0;
    double train_to(Index resource) { return std::abs(static_cast<double>((had = resource) - 3)); }
  };
  on_one_worker([](Group& world) {
    const auto result =
        search(world, line(), SuccessiveHalving{9}, [](const Place&) { return Overfitting{}; });
    CHECK(result.best.resource == 3);
    CHECK(result.best.trial == 0);
    Overfitting winner;
    result.restore(winner);
    CHECK(winner.had == 3);
  });
}

TEST_CASE("a trial that pauses takes the steps of an unbroken run") {
  const auto data = random_samples({4}, 3, 30);
  on_one_worker([&](Group& world) {
    auto unbroken = make_small_trainer(world, 0.1);
    unbroken.fit(data, whole_run);
    // 12 steps, so some units add none.
    TrainerTrial trial(make_small_trainer(world, 0.1), data, data, {whole_run, 27, Measure::error});
    for (const Index resource : {1, 2, 9, 10, 26}) trial.train_to(resource);
    CHECK(trial.train_to(27) == 1 - unbroken.evaluate(data).accuracy());
    CHECK(all_weights(trial.trainer()) == all_weights(unbroken));
    check_throws<Error>([&] { trial.train_to(81); }, {"81", "max_resource of 27"});
  });
}

TEST_CASE("a trial may take longer than the deadline, while others are idle") {
  const auto slow = [](const Place&) {
    return Scripted{[] {
      std::this_thread::sleep_for(2500ms);
      return 1.0;
    }};
  };
  launch({3, 1s}, [&](Group& world) {
    CHECK(search(world, line(), RandomSearch{1, 1}, slow).best.loss == 1);
  });
}

TEST_CASE("a search that cannot work says why") {
  const auto refused = [](FunctionRef<void(Group&)> work, std::string_view words) {
    check_throws<Error>([&] { launch({.workers = 3}, work); }, {words});
  };
  const auto together = [](const Place& at, Group& group) { return Together{group, at.x}; };
  refused(
      [&](Group& world) {
        search(world, line(), Hyperband{3}, together, {.workers_per_trial = 2});
      },
      "3 workers cannot be divided into trials of 2");
  refused(
      [](Group& world) { search(world, line(), Hyperband{3}, make_toy, {.workers_per_trial = 3}); },
      "must be made with their Group");
  refused(
      [](Group& world) {
        search(world, line(), Hyperband{3}, make_toy, {world.rank() == 2 ? 1U : 0U});
      },
      "seed");
  refused(
      [](Group& world) {
        search(world, line(), Hyperband{3}, [](const Place&) -> Toy { throw Error("no data"); });
      },
      "every trial has failed; the first said: no data");
  const auto stop = [](const History&) { throw Error("seen enough"); };
  refused([&](Group& world) { search(world, line(), Hyperband{3}, make_toy, {.watch = stop}); },
          "seen enough");
}

}  // namespace test_of_tune_search
