#include <sys/resource.h>

#include <csignal>
#include <thread>

#include <dlpar/comm/patience.hpp>

#include "io/small_run.hpp"

namespace test_of_io_checkpoint {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::test::small_run;

struct Record {
  std::vector<double> numbers;  ///< The rate and the losses of each step.
  std::vector<double> tensors;
  Progress end;
};

/// Goes on from `path`, and asks the last rank to stop in step `last`.
Record run(const Path& path, int workers, const AnyPlan& plan, Index last = -1,
           std::uint64_t seed = 5) {
  Record result;
  launch({.workers = workers}, [&](Group& world) {
    Exact trainer = make(world, plan, {.seed = seed});
    FitOptions options = four_epochs();
    options.checkpoints = io::checkpoints(trainer, path, 3);
    if (world.rank() + 1 == workers) options.stop.emplace();
    Record own;
    own.end = trainer.fit(samples(), options, OnStep{[&](const Progress& now) {
                            own.numbers.insert(
                                own.numbers.end(),
                                {now.lr_factor, now.last_step.loss(), now.this_epoch.loss()});
                            if (options.stop && now.step + 1 == last) options.stop->make();
                          }});
    own.tensors = all_weights(trainer);
    for (const double value : trainer.parameters().optimizer_state("5.weight", 1))
      own.tensors.push_back(value);
    if (world.rank() == 0) result = own;
  });
  return result;
}

void check_continues(const Record& rest, const Record& whole, Index steps_done, double tolerance) {
  CHECK(rest.end.reason == StopReason::finished);
  CHECK(rest.end.samples == whole.end.samples);
  CHECK(rest.end.epoch == 4);
  CHECK(relative_error(rest.numbers, std::span(whole.numbers).subspan(3 * steps_done)) <=
        tolerance);
  CHECK(relative_error(rest.tensors, whole.tensors) <= tolerance);
}

TEST_CASE("a run that is stopped at any step ends bit for bit where an unbroken one does") {
  const TemporaryFolder folder;
  const Record whole = run(folder.path() / "whole", 2, Hybrid<>{});
  for (Index last = 2; last < 16; ++last) {
    const Path path = folder.path() / detail::text(last);
    const Record first = run(path, 2, Hybrid<>{}, last);
    CHECK(first.end.reason == StopReason::request);
    CHECK(first.end.step == last);
    check_continues(run(path, 2, Hybrid<>{}, -1, 99), whole, last, 0);
  }
  check_continues(run(folder.path() / "whole", 2, Hybrid<>{}), whole, 16, 0);
}

TEST_CASE("a run goes on under any other plan and number of workers") {
  const TemporaryFolder folder;
  const Record whole = run(folder.path() / "whole", 1, DataParallel<>{});
  auto plans = all_plans();
  plans.emplace_back("servers", Hybrid{ParameterServer({.servers = 1})});
  for (std::size_t i = 0; i < plans.size(); ++i) {
    const auto& next = plans[(i + 7) % plans.size()];
    INFO(plans[i].first, ", then ", next.first);
    const Path path = folder.path() / detail::text(i);
    run(path, 4, plans[i].second, 10);
    check_continues(run(path, 3, next.second), whole, 10, 1e-10);
  }
}

TEST_CASE("a run goes on between pipelines and sharded weights, on more workers than rows") {
  const TemporaryFolder folder;
  const Record whole = run(folder.path() / "whole", 1, DataParallel<>{});
  const std::vector<std::pair<int, AnyPlan>> meshes{
      {8, DataParallel<>{.sharding = Sharding::weights}},
      {16, DataParallel<>{.sharding = Sharding::weights}},
      {3, DataParallel<>{.pipeline = {3}}},
      {8, ModelParallel<>{.group_size = 2, .sharding = Sharding::weights, .pipeline = {2}}},
      {1, DataParallel<>{}}};
  for (std::size_t i = 0; i < meshes.size(); ++i) {
    const auto& next = meshes[(i + 1) % meshes.size()];
    const Path path = folder.path() / detail::text(i);
    run(path, meshes[i].first, meshes[i].second, 10);
    check_continues(run(path, next.first, next.second), whole, 10, 1e-10);
  }
}

TEST_CASE("modes that change the mathematics go on from their own counts") {
  const TemporaryFolder folder;
  const Hybrid<> variable{.scheme = Scheme::slices, .variable_batch = VariableBatch{}};
  int number = 0;
  for (const AnyPlan& plan : {AnyPlan(variable), AnyPlan(DataParallel<ButterflyMixing>{})}) {
    const Record whole = run(folder.path() / detail::text(++number), 4, plan);
    const Path path = folder.path() / detail::text(++number);
    run(path, 4, plan, 9);
    check_continues(run(path, 4, plan), whole, 9, 0);
  }

  // With one worker, an asynchronous server has no order of arrival to depend on.
  std::vector<std::vector<double>> ends;
  for (const Index last : {-1, 6, -1}) {
    launch({.workers = 2}, [&](Group& world) {
      Exact trainer = make(world, DataParallel{AsynchronousServer({.servers = 1})},
                           {.parameters = {.frozen = {"1"}}});
      FitOptions options = four_epochs();
      options.checkpoints = io::checkpoints(trainer, folder.path() / (ends.empty() ? "a" : "b"));
      options.stop.emplace();
      const Progress end = trainer.fit(samples(), options, OnStep{[&](const Progress& now) {
                                         if (now.step == last) options.stop->make();
                                       }});
      CHECK(end.step == (last < 0 ? 16 : last + 1));
      const std::vector<double> weights = all_weights(trainer);
      if (world.rank() == 0) ends.push_back(weights);
    });
  }
  CHECK(ends[2] == ends[0]);
}

TEST_CASE("a request in the first of two fits keeps the second from starting") {
  const TemporaryFolder folder;
  const auto train = [&](const std::string& name, Index last) {
    std::vector<double> weights;
    launch({.workers = 2}, [&](Group& world) {
      Exact trainer = make(world);
      FitOptions options = four_epochs();
      if (world.rank() == 1) options.stop.emplace();
      for (const char* phase : {"-first", "-second"}) {
        options.checkpoints = io::checkpoints(trainer, folder.path() / (name + phase));
        const Progress end = trainer.fit(samples(), options, OnStep{[&](const Progress& now) {
                                           if (options.stop && now.step == last)
                                             options.stop->make();
                                         }});
        CHECK(end.reason == (last < 0 ? StopReason::finished : StopReason::request));
      }
      const std::vector<double> all = all_weights(trainer);
      if (world.rank() == 0) weights = all;
    });
    return weights;
  };
  train("broken", 5);
  CHECK(!std::filesystem::exists(folder.path() / "broken-second"));
  CHECK(train("broken", -1) == train("whole", -1));
}

// The fixture is from `run(path, 2, Hybrid<>{}, 10)`, and must never be made again.
TEST_CASE("a checkpoint of version 1 opens, and its run goes on") {
  const TemporaryFolder folder;
  std::filesystem::copy_file(DLPAR_FIXTURES "/checkpoint_v1.safetensors", folder.path() / "old");
  check_continues(run(folder.path() / "old", 3, ModelParallel<>{}, -1, 0),
                  run(folder.path() / "whole", 1, DataParallel<>{}), 10, 1e-10);
}

TEST_CASE("more epochs continue a finished run, and another run is refused") {
  const TemporaryFolder folder;
  const Path path = folder.path() / "run";
  run(path, 1, DataParallel<>{});
  const std::string saved = folder.read("run");
  launch({.workers = 2}, [&](Group& world) {
    Exact trainer = make(world);
    const std::vector<double> before = all_weights(trainer);
    const auto fit = [&](FitOptions options, Index count = 18) {
      options.checkpoints = io::checkpoints(trainer, path);
      return trainer.fit(samples().slice({0, count}), options);
    };
    check_throws<Error>([&] { fit({4, 6}); }, {"a batch of 5, but this one has 6"});
    check_throws<Error>([&] { fit(four_epochs(), 17); }, {"18 samples"});
    check_throws<Error>([&] { fit({4, 5, false}); }, {"shuffling"});
    check_throws<Error>([&] { fit({4, 5}); }, {"a schedule that gives"});
    check_throws<Error>([&] { fit({3, 5}); }, {"taken 16 steps", "only 12"});
    CHECK(trainer.steps() == 0);
    CHECK(all_weights(trainer) == before);
    auto other =
        make_trainer<DataParallel<>, Cpu<double>>(world, net, SoftmaxCrossEntropy{}, Sgd{});
    check_throws<FileError>([&] { io::load_checkpoint(other, path); },
                            {"2 states of the optimizer AdamW", "0 of Sgd"});
    CHECK(io::load_weights(other, path).loaded.size() == 10);
    io::save_weights(other, folder.path() / "weights");
    check_throws<FileError>([&] { io::load_checkpoint(other, folder.path() / "weights"); },
                            {"not a checkpoint"});
    CHECK(folder.read("run") == saved);
    CHECK(fit({6, 5}).step == 24);
    CHECK(trainer.steps() == 24);
  });
}

TEST_CASE(
    "property: a checkpoint with any byte changed or cut off is refused, and nothing changes") {
  const TemporaryFolder folder;
  run(folder.path() / "run", 1, DataParallel<>{}, 5);
  const std::string good = folder.read("run");
  launch({.workers = 3}, [&](Group& world) {
    Exact trainer = make(world, ModelParallel<>{});
    const std::vector<double> before = all_weights(trainer);
    for (Index seed = 0; seed < 200; ++seed) {
      Draw draw(seed);
      std::string bad = good;
      const Index place = seed == 0 ? std::ssize(bad) - 1 : draw.between(0, std::ssize(bad) - 1);
      bad[place] = static_cast<char>(bad[place] ^ 1 << draw.between(0, 7));
      if (seed % 10 == 9) bad.resize(place);
      if (world.rank() == 0) folder.write("bad", bad);
      world.barrier();
      check_throws<FileError>([&] { io::load_checkpoint(trainer, folder.path() / "bad"); },
                              {"bad: "});
      world.barrier();
    }
    CHECK(all_weights(trainer) == before);
    CHECK(trainer.steps() == 0);
  });
  std::string newer = good;
  newer[newer.find("checkpoint\":\"2") + 13] = '3';
  check_throws<FileError>([&] { run(folder.write("newer", newer), 1, DataParallel<>{}); },
                          {"version 3", "newer dlpar"});
}

TEST_CASE("a save that runs out of room keeps the old file, and leaves no other") {
  const TemporaryFolder folder;
  run(folder.path() / "run", 1, DataParallel<>{}, 5);
  const std::string good = folder.read("run");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{good.size() - 1000, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  std::string message;
  setrlimit(RLIMIT_FSIZE, &small);
  try {
    run(folder.path() / "run", 2, Hybrid<>{});
  } catch (const FileError& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  CHECK(message.find("run: cannot write") != std::string::npos);
  CHECK(folder.read("run") == good);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("slow work trips no deadline, and its failure reaches every worker") {
  using namespace std::chrono_literals;
  launch({.workers = 3, .deadline = 1s}, [](Group& world) {
    const auto slow = [&] {
      if (world.rank() != 1) return;
      std::this_thread::sleep_for(2500ms);
      throw FileError("too late");
    };
    check_throws<FileError>([&] { detail::work_patiently<FileError>(world, slow); }, {"too late"});
    world.barrier();
  });
}

TEST_CASE(
    "a loss or a weight that is not finite ends the run, and the last good checkpoint stays") {
  const TemporaryFolder folder;
  launch({.workers = 2}, [&](Group& world) {
    for (const Index every : {1, 2}) {
      const Path path = folder.path() / detail::text(every);
      Exact trainer = make(world);
      const Tensor<double> poison({4}, {0, NAN, 0, 0});
      const auto fit = [&] {
        trainer.fit(samples(),
                    {.epochs = 9, .batch = 5, .checkpoints = io::checkpoints(trainer, path, every)},
                    OnStep{[&](const Progress& now) {
                      if (now.step == 5) trainer.parameters().set("7.bias", poison);
                    }});
      };
      check_throws<DivergenceError>(
          fit, {every == 1 ? "7.bias is not finite after step 5" : "not finite at step 6"});
      io::load_checkpoint(trainer, path);
      CHECK(trainer.steps() == 4);
      CHECK(std::isfinite(trainer.evaluate(samples()).loss()));
    }
  });
}

TEST_CASE("weights that are finite but useless do not cost the checkpoint before them") {
  const TemporaryFolder folder;
  std::filesystem::create_symlink("target", folder.path() / "link");
  launch({.workers = 1}, [&](Group& world) {
    Exact trainer = make(world);
    const Tensor<double> huge({4}, {1.7e308, -1.7e308, -1.7e308, -1.7e308});
    const FitOptions options{9, 5, true, ConstantRate{},
                             io::checkpoints(trainer, folder.path() / "link", 2)};
    const OnStep spoil{[&](const Progress& now) {
      if (now.step == 4) trainer.parameters().set("7.bias", huge);
    }};
    check_throws<DivergenceError>([&] { trainer.fit(samples(), options, spoil); },
                                  {"at step 5", "link.previous"});
    io::load_checkpoint(trainer, folder.path() / "link.previous");
    CHECK(trainer.steps() == 2);
    io::load_checkpoint(trainer, folder.path() / "target");
    CHECK(trainer.steps() == 4);
  });
}

TEST_CASE("a callback that saves keeps its own state of that moment") {
  const TemporaryFolder folder;
  launch({.workers = 2}, [&](Group& world) {
    Exact trainer = make(world);
    const auto save = [&](const Progress&) {
      io::save_checkpoint(trainer, folder.path() / "best");
    };
    const auto score = [](const Progress& now) { return static_cast<double>(now.epoch); };
    trainer.fit(samples(), four_epochs(), EarlyStopping{score, 9, 0, save});
    io::load_checkpoint(trainer, folder.path() / "best");
    EarlyStopping again{score, 9};
    trainer.fit(samples(), four_epochs(), again);
    CHECK(again.best_score == 1);
  });
}

TEST_CASE("early stopping that has stopped one fit counts anew in the next") {
  launch({.workers = 1}, [&](Group& world) {
    Exact trainer = make(world);
    EarlyStopping early{.score = [](const Progress&) { return 1.0; }, .patience = 2};
    CHECK(trainer.fit(samples(), four_epochs(), early).epoch == 3);
    CHECK(trainer.fit(samples(), four_epochs(), early).epoch == 2);
  });
}

TEST_CASE("early stopping counts on through a checkpoint") {
  const TemporaryFolder folder;
  const std::array scores{3.0, 1.0, 2.0, 0.95, 2.0, 0.0};
  const auto fit = [&](Index epochs) {
    std::pair<Progress, Index> end;
    launch({.workers = 2}, [&](Group& world) {
      Exact trainer = make(world);
      Index bests = 0;
      const Progress done = trainer.fit(
          samples(),
          {.epochs = epochs,
           .batch = 9,
           .checkpoints = io::checkpoints(trainer, folder.path() / "run")},
          EarlyStopping{.score = [&](const Progress& now) { return scores.at(now.epoch - 1); },
                        .patience = 3,
                        .least_gain = 0.1,
                        .on_best = [&](const Progress&) { ++bests; }});
      if (world.rank() == 0) end = {done, bests};
    });
    return end;
  };
  CHECK(fit(3).second == 2);
  for (int again = 0; again < 2; ++again) {
    const auto [end, bests] = fit(6);
    CHECK(end.reason == StopReason::callback);
    CHECK(end.epoch == 5);
    CHECK(bests == 0);
  }
}

}  // namespace test_of_io_checkpoint
