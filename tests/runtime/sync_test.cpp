// How gradients become weights: buckets and overlap, parameter servers, and mixing.

#include <atomic>
#include <chrono>
#include <thread>

#include "support/run.hpp"

namespace test_of_runtime_sync {

using namespace dlpar;
using namespace dlpar::test;
using namespace std::chrono_literals;

using Watch = std::function<void(std::span<const double> pushes)>;

/// Has a weight for each worker, to which only that worker's gradient adds. With one sample for
/// each worker and a rate equal to their number, the weights count the pushes that were applied.
struct PushCounter {
  static constexpr std::string_view name = "PushCounter";
  Index workers;
  Watch* watch;

  static constexpr Shape output_shape(const Shape& input) { return input; }
  std::vector<ParameterSpec> parameters(const Shape& /*input*/) const {
    return {{"pushes", {workers}}};
  }

  struct Counting final : Stage<Cpu<double>> {
    Counting(const Parameter<Cpu<double>>& counts, Watch& watcher)
        : pushes(counts), watch(watcher) {}
    void forward(const Pass<Cpu<double>>& pass) override {
      std::fill(pass.output.begin(), pass.output.end(), 0);
      watch(pushes.values);
    }
    void backward(const Pass<Cpu<double>>& pass) override {
      std::fill(pushes.gradient.begin(), pushes.gradient.end(), 0);
      pushes.gradient[pass.places[0]] = -1;
    }
    const Parameter<Cpu<double>>& pushes;
    Watch& watch;
  };

  std::unique_ptr<Stage<Cpu<double>>> make_stage(const StageSetup<Cpu<double>>& setup) const {
    return std::make_unique<Counting>(setup.parameters[0], *watch);
  }
};

constexpr Index counted_steps = 8;

/// Collective. Returns the most steps of any worker that this one's weights ever lacked.
Index greatest_lag(Group& world, const AsynchronousServerOptions& options,
                   FunctionRef<void(Index)> before_step) {
  const Index workers = world.size() - options.servers;
  Index step = 0;
  Index lag = 0;
  Watch watch = [&](std::span<const double> pushes) {
    CHECK(std::lround(pushes[world.rank()]) == step);
    lag = std::max(lag, step - std::lround(*std::min_element(pushes.begin(), pushes.end())));
    before_step(step++);
  };
  Layers layers(Shape{2});
  layers.add(PushCounter{workers, &watch});
  Trainer<Cpu<double>> trainer(DataParallel{AsynchronousServer(options)}, world, layers,
                               SoftmaxCrossEntropy{}, Sgd{.lr = static_cast<double>(workers)}, {});
  trainer.fit(random_samples({2}, 2, workers), {.epochs = counted_steps, .batch = workers});
  for (const double pushes : all_weights(trainer)) CHECK(pushes == doctest::Approx(counted_steps));
  return lag;
}

Trainer<Cpu<double>> small_trainer(Group& world, const AnyPlan& plan, const Sgd& sgd,
                                   Index width = 6) {
  Layers layers(Shape{4});
  layers.add(Linear{width});
  layers.add(ReLU{});
  layers.add(Linear{3});
  return {plan, world, layers, SoftmaxCrossEntropy{}, sgd, {}};
}

TEST_SUITE("everywhere") {
  TEST_CASE("buckets of any size give one worker's result, and overlap does not change a bit") {
    Run run{Layers(cnn)};
    const Outcome expected = run.alone();
    for (const AnyPlan& plan : {AnyPlan(DataParallel<>{}), AnyPlan(Hybrid<ParameterServer>{})}) {
      for (const Index bucket_bytes : {0, 3000, 1 << 30}) {
        run.communication = {Overlap::off, bucket_bytes};
        const Outcome in_turn = run.on(3, plan);
        check_equal(in_turn, expected);
        run.communication.overlap = Overlap::on;
        CHECK(run.on(3, plan) == in_turn);
      }
    }
  }

  TEST_CASE("servers on ranks of their own give one worker's result") {
    Run run{Layers(cnn)};
    const Outcome expected = run.alone();
    for (const int servers : {1, 2, 3}) {
      run.communication.overlap = servers == 2 ? Overlap::on : Overlap::off;
      const ParameterServer policy({.servers = servers});
      check_equal(run.on(4, DataParallel{policy}), expected);
      check_equal(run.on(servers + 3, Hybrid{policy}), expected);
    }
  }

  TEST_CASE("one slow worker never leaves the others staler than the bound") {
    for (const int servers : {0, 1}) {
      for (const Index staleness : {0, 1, 3}) {
        launch_at_least(4, [&](Group& world) {
          const auto dawdle = [&](Index /*step*/) {
            std::this_thread::sleep_for(world.rank() == 1 ? 10ms : 0ms);
          };
          CHECK(greatest_lag(world, {servers, staleness}, dawdle) <= staleness);
        });
      }
    }
  }

  TEST_CASE("the approximate policies learn, and leave all workers with the same weights") {
    const auto data = random_samples({4}, 3, 24);
    for (const AnyPlan& plan :
         {AnyPlan(DataParallel<ButterflyMixing>{}), AnyPlan(DataParallel<AsynchronousServer>{}),
          AnyPlan(DataParallel{AsynchronousServer({.servers = 1, .staleness = 1})})}) {
      launch_at_least(3, [&](Group& world) {
        auto trainer = small_trainer(world, plan, {.lr = 0.1, .momentum = 0.5}, 32);
        const double before = trainer.evaluate(data).loss();
        trainer.fit(data, {.epochs = 60, .batch = 12});
        CHECK(trainer.step(data).samples == 24);
        check_same_on_all_ranks(world, all_weights(trainer));
        CHECK(trainer.evaluate(data).loss() < 0.9 * before);
      });
    }
  }

  TEST_CASE("the mean of the mixed weights takes the synchronous step") {
    const auto data = random_samples({4}, 3, 7);
    launch_at_least(3, [&](Group& world) {
      auto mixed =
          small_trainer(world, DataParallel<ButterflyMixing>{}, {.lr = 0.1, .momentum = 0.9});
      auto exact = small_trainer(world, DataParallel<>{}, {.lr = 0.1, .momentum = 0.9});
      for (int step = 0; step < 3; ++step) {
        mixed.step(data);
        exact.step(data);
        CHECK(relative_error(all_weights(mixed), all_weights(exact)) < 1e-12);
      }
    });
  }

  TEST_CASE("workers that disagree on the network or the plan are told where") {
    launch_at_least(2, [](Group& world) {
      const bool odd = world.rank() == 1;
      check_throws<Error>([&] { small_trainer(world, DataParallel<>{}, {}, odd ? 7 : 6); },
                          {"layer 0 (Linear", "[6]", "rank 1", "[7]"});
      check_throws<Error>(
          [&] { small_trainer(world, odd ? AnyPlan(Hybrid<>{}) : DataParallel<>{}, {}); },
          {"layer 0", "by samples", "by outputs"});
      check_throws<Error>(
          [&] { small_trainer(world, odd ? AnyPlan(Hybrid<Tree>{}) : Hybrid<Ring>{}, {}); },
          {"policy ring", "policy tree"});
    });
  }

  TEST_CASE("workers that disagree on a trainer's call are told so") {
    const auto data = random_samples({4}, 3, 12);
    for (const AnyPlan& plan : {AnyPlan(DataParallel<>{}), AnyPlan(Hybrid<>{})}) {
      const auto evaluates_alone = [&](Group& world) {
        auto trainer = small_trainer(world, plan, {});
        trainer.fit(data, {.batch = 4}, OnStep{[&](const Progress& now) {
                      if (now.rank == 0) trainer.evaluate(data);
                    }});
      };
      check_throws<CommError>([&] { launch_at_least(3, evaluates_alone); },
                              {"ranks disagree", "evaluate"});
      const auto predicts_alone = [&](Group& world) {
        auto trainer = small_trainer(world, plan, {});
        world.rank() == 1 ? void(trainer.predict(data)) : void(trainer.evaluate(data));
      };
      check_throws<CommError>([&] { launch_at_least(3, predicts_alone); }, {"predict", "evaluate"});
    }
  }

  TEST_CASE("a worker that fails in a step stops the others, and their second threads") {
    for (const AnyPlan& plan :
         {AnyPlan(DataParallel<>{}), AnyPlan(DataParallel<AsynchronousServer>{})}) {
      const auto work = [&](Group& world) {
        Trainer<Cpu<double>> trainer(plan, world, Layers(cnn), SoftmaxCrossEntropy{}, Sgd{},
                                     {.communication = {Overlap::on, 0}});
        trainer.fit(random_samples(cnn.input_shape(), 5, 9), {.epochs = 1'000'000},
                    OnStep{[&](const Progress& now) {
                      if (now.step == 3 && now.rank == 1) throw Error("out of patience");
                    }});
      };
      check_throws<Error>([&] { launch_at_least(3, work); }, {"out of patience"});
    }
  }
}

TEST_CASE("fast workers run ahead as far as the bound allows, or to the end without one") {
  for (const std::optional<Index> staleness : {std::optional<Index>(2), std::optional<Index>()}) {
    const Index lead = staleness.value_or(counted_steps - 2);
    std::atomic<Index> fastest = 0;
    launch({.workers = 2}, [&](Group& world) {
      const Index lag = greatest_lag(world, {.staleness = staleness}, [&](Index step) {
        if (world.rank() == 0) fastest = step;
        // After its first step, with which its server starts.
        while (world.rank() == 1 && step == 1 && fastest <= lead) std::this_thread::yield();
      });
      if (world.rank() == 0) CHECK(lag == lead);
    });
  }
}

TEST_CASE("a worker that finishes early waits for as long as the slowest makes progress") {
  for (const int servers : {0, 1}) {
    launch({.workers = 2 + servers, .deadline = 2s}, [&](Group& world) {
      greatest_lag(world, {servers}, [&](Index /*step*/) {
        std::this_thread::sleep_for(world.rank() == 1 ? 350ms : 0ms);
      });
    });
  }
}

TEST_CASE("a step of mixing sends the weights once, whatever the number of workers") {
  const auto data = random_samples({4}, 3, 16);
  launch({.workers = 8}, [&](Group& world) {
    auto trainer = small_trainer(world, DataParallel<ButterflyMixing>{}, {}, 1024);
    const Index before = world.sent().bytes;
    trainer.step(data);
    const Index weights = 8 * (4 * 1024 + 1024 + 16 * 1024 + 3);  // The last layer is padded.
    CHECK(std::abs(world.sent().bytes - before - weights) < 300);
  });
}

TEST_CASE("settings that cannot be honoured are refused") {
  launch({.workers = 2}, [](Group& world) {
    const auto refuses = [&](const AnyPlan& plan, std::initializer_list<std::string_view> words) {
      check_throws<Error>([&] { small_trainer(world, plan, {}); }, words);
    };
    refuses(DataParallel{ParameterServer({.servers = 2})}, {"from 0 to 1", "not 2"});
    refuses(DataParallel{AsynchronousServer({.staleness = -1})}, {"staleness"});
    refuses(Hybrid<ButterflyMixing>{}, {"layer 0 (Linear)", "use DataParallel"});
  });
}

}  // namespace test_of_runtime_sync
