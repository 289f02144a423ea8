#include <fcntl.h>

#include <array>
#include <cstdio>
#include <set>

#include "support/temporary_folder.hpp"
#include "support/training.hpp"

namespace test_of_train_trainer {

using namespace dlpar;
using namespace dlpar::test;

constexpr auto net = Sequential{Input{4}, Linear{16}, ReLU{}, Linear{3}};

auto make(Group& world) {
  return make_trainer<Hybrid<>, Cpu<double>>(world, net, SoftmaxCrossEntropy{}, Sgd{0.2, 0.9});
}

/// A user's dataset, which notes what is read.
struct Recording {
  std::vector<Index>* reads;

  static Index size() { return 10; }
  static Shape input_shape() { return {4}; }
  static Shape target_shape() { return {}; }
  void read_input(Index sample, std::span<double> input) const {
    reads->push_back(sample);
    std::fill(input.begin(), input.end(), 1);
  }
  static void read_target(Index sample, std::span<Index> target) { target[0] = sample % 3; }
};

void fit_with_bar(std::FILE* out) {
  launch({.workers = 2}, [&](Group& world) {
    make(world).fit(random_samples({4}, 3, 10), {.epochs = 2, .batch = 4}, ProgressBar{out});
  });
  std::fclose(out);
}

TEST_CASE("fit learns a small dataset by heart") {
  const auto data = random_samples({4}, 3, 12);
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make(world);
    CHECK(trainer.evaluate(data).accuracy() < 0.8);
    const Progress done = trainer.fit(data, {.epochs = 200, .batch = 12});
    CHECK(done.samples == 2400);
    CHECK(trainer.steps() == 200);
    CHECK(trainer.evaluate(data).accuracy() == 1);
  });
}

TEST_CASE("each epoch reads every sample once, in a new order, and each worker only its share") {
  std::array<std::vector<Index>, 2> reads;
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make(world);
    for (const FitOptions& options :
         {FitOptions{2, 4}, FitOptions{1, 4}, FitOptions{1, 4, false}}) {
      std::vector<Index> own;
      trainer.fit(Recording{&own}, options);
      // First each reads all once, for the digest.
      const std::vector<Index> all{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
      CHECK(std::equal(all.begin(), all.end(), own.begin()));
      reads[world.rank()].insert(reads[world.rank()].end(), own.begin() + 10, own.end());
    }
  });
  REQUIRE(reads[0].size() == 20);
  std::set<std::vector<Index>> orders;
  for (Index first = 0; first < 20; first += 5) {
    std::vector<Index> epoch(reads[0].begin() + first, reads[0].begin() + first + 5);
    epoch.insert(epoch.end(), reads[1].begin() + first, reads[1].begin() + first + 5);
    CHECK(std::set(epoch.begin(), epoch.end()).size() == 10);
    orders.insert(epoch);
  }
  CHECK(orders.size() == 4);
  CHECK(orders.contains({0, 1, 4, 5, 8, 2, 3, 6, 7, 9}));
}

TEST_CASE("fit is the same as a loop of steps, and evaluating in between changes nothing") {
  const auto data = random_samples({4}, 3, 10);
  launch({.workers = 3}, [&](Group& world) {
    auto fitted = make(world);
    std::vector<Index> epochs;
    fitted.fit(data, {2, 4, false, StepDecay{1, 0.5}}, OnEpoch{[&](const Progress& progress) {
                 epochs.push_back(progress.epoch);
                 CHECK(progress.this_epoch.samples == 10);
                 CHECK(fitted.evaluate(data).samples == 10);
               }});
    CHECK(epochs == std::vector<Index>{1, 2});
    auto stepped = make(world);
    for (const double factor : {1.0, 0.5}) {
      for (const Range range : {Range{0, 4}, Range{4, 8}, Range{8, 10}}) {
        stepped.step(data.slice(range), factor);
      }
    }
    CHECK(all_weights(fitted) == all_weights(stepped));
  });
}

TEST_CASE("a callback on one worker stops all after the same step") {
  launch({.workers = 3}, [](Group& world) {
    const Progress done = make(world).fit(
        random_samples({4}, 3, 10), {.epochs = 5, .batch = 4}, OnStep{[](const Progress& now) {
          return now.rank == 2 && now.step == 4 ? Control::stop : Control::proceed;
        }});
    CHECK(done.step == 4);
    CHECK(done.steps == 15);
  });
}

TEST_CASE("bad input is refused on every worker, and changes nothing") {
  const auto data = random_samples({4}, 3, 6);
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make(world);
    const auto before = all_weights(trainer);
    const ArrayDataset mislabelled{Tensor<double>({6, 4}), Tensor<int>({6}, {0, 0, 0, 0, 0, 3})};
    check_throws<Error>([&] { trainer.fit(mislabelled, {1, 2, false}); }, {"sample 5"});
    check_throws<Error>([&] { trainer.evaluate(mislabelled); }, {"sample 5"});
    check_throws<Error>([&] { trainer.fit(data.slice({0, 5 + world.rank()}), {}); },
                        {"fit", "number of samples", "5 and 6"});
    check_throws<Error>([&] { trainer.fit(data, {.shuffle = world.rank() == 0}); }, {"shuffling"});
    check_throws<Error>(
        [&] {
          make_trainer<Hybrid<>, Cpu<double>>(world, net, SoftmaxCrossEntropy{}, Sgd{},
                                              {7U + world.rank()});
        },
        {"seed", "7 and 8"});
    check_throws<Error>([&] { trainer.step(mislabelled); }, {"sample 5", "label 3", "0 to 2"});
    check_throws<ShapeError>([&] { trainer.fit(random_samples({5}, 3, 6), {}); },
                             {"fit", "[4]", "[5]"});
    check_throws<ShapeError>(
        [&] { trainer.evaluate(ArrayDataset{Tensor<double>({6, 4}), Tensor<int>({6, 3})}); },
        {"evaluate", "targets", "[3]"});
    check_throws<ShapeError>([&] { trainer.predict(Tensor<double>({4})); }, {"predict", "[4]"});
    check_throws<Error>([&] { trainer.fit(data, {.batch = 0}); }, {"batch"});
    check_throws<Error>([&] { trainer.fit(data, {.epochs = -1}); }, {"epochs"});
    check_throws<Error>([&] { trainer.fit(data.slice({0, 0}), {}); }, {"empty"});
    check_throws<Error>([&] { trainer.step(data.slice({0, 0})); }, {"empty"});
    check_throws<Error>([&] { trainer.step(data, NAN); }, {"learning rate"});
    check_throws<Error>([&] { trainer.parameters().get("1.weight"); },
                        {"1.weight", "0.weight, 0.bias"});
    check_throws<ShapeError>([&] { trainer.parameters().set("0.bias", Tensor<double>({3})); },
                             {"[16]", "[3]"});
    CHECK(trainer.predict(Tensor<double>({0, 4})).shape() == Shape{0, 3});
    CHECK(all_weights(trainer) == before);
    CHECK(trainer.step(data).samples == 6);
  });
}

TEST_CASE("a dataset that fails on one worker fails the job, even if that worker catches it") {
  struct Unreadable : Recording {
    static void read_input(Index sample, std::span<double> /*input*/) {
      if (sample == 9) throw FileError("sample 9 is gone");
    }
  };
  const auto work = [](Group& world) {
    auto trainer = make(world);
    check_throws<Error>([&] { trainer.evaluate(Unreadable{}); }, {"sample 9 is gone"});
  };
  CHECK_THROWS_AS(launch({.workers = 2}, work), FileError);
}

TEST_CASE("the progress bar writes plain lines to a file, from one worker") {
  const TemporaryFolder folder;
  fit_with_bar(std::fopen((folder.path() / "log").c_str(), "w"));
  const std::string log = folder.read("log");
  CHECK(log.starts_with("epoch 1/2  50%  loss "));
  CHECK(log.ends_with(" samples/s  0:00 left\n"));
  CHECK(std::count(log.begin(), log.end(), '\n') == 2);
  CHECK(log.find_first_of("\r\x1b") == std::string::npos);
}

TEST_CASE("the progress bar redraws itself on a terminal") {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0));
  setenv("TERM", "xterm", 1);
  fit_with_bar(fdopen(open(ptsname(terminal), O_WRONLY | O_NOCTTY), "w"));
  std::string shown;
  for (char c = 0; read(terminal, &c, 1) == 1;) shown += c;
  close(terminal);
  CHECK(shown.find("\repoch 2/2 [####################] 100%") != std::string::npos);
}

}  // namespace test_of_train_trainer
