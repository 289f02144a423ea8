// What a search knows of trials that are made of trainers.

#include <dlpar/tune.hpp>
#include <dlpar/tune_io.hpp>

#include "io/small_run.hpp"
#include "support/samples.hpp"

namespace test_of_tune_trainer_trial {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::test::small_run;

struct Knobs {
  double lr = 0;
};

struct Study {
  ArrayDataset<double, Index> train = samples().slice({0, 8});
  ArrayDataset<double, Index> validation = samples().slice({8, 12});
  double smoothing = 0;
  FitOptions fit{.epochs = 3, .batch = 4};

  auto operator()(const Knobs& knobs, Group& group) const {
    return tune::TrainerTrial(make_trainer<DataParallel<>, Cpu<double>>(
                                  group, net, SoftmaxCrossEntropy{smoothing}, Sgd{knobs.lr}),
                              train, validation, {.fit = fit, .max_resource = 3});
  }
};

template <class Make>
tune::SearchResult<Knobs> search(Group& world, const Make& make,
                                 const tune::Journal& journal = {}) {
  return tune::search(world, tune::Space<Knobs>{tune::log_uniform("lr", &Knobs::lr, 1e-3, 1e-1)},
                      tune::SuccessiveHalving{3}, make, {.journal = journal});
}

TEST_CASE("a journal refuses other data, another loss and another run") {
  const TemporaryFolder folder;
  const tune::Journal journal = io::journal(folder.path());
  launch({.workers = 2}, [&](Group& world) {
    const double best = search(world, Study{}, journal).best.loss;
    const std::string bytes = folder.read("journal.jsonl");
    const auto refused = [&](const Study& other, std::string_view words) {
      check_throws<FileError>([&] { search(world, other, journal); }, {"another search's", words});
    };
    refused({.train = samples().slice({1, 9})}, "training data: the inputs differ");
    refused({.validation = samples().slice({9, 13})}, "validation data: the inputs differ");
    refused({.smoothing = 0.1}, "label_smoothing=0.1");
    refused({.fit = {.epochs = 6, .batch = 4}}, "epochs=6");
    refused({.fit = {.epochs = 3, .batch = 4, .schedule = CosineDecay{}}}, "the schedule");
    CHECK(folder.read("journal.jsonl") == bytes);
    CHECK(search(world, Study{}, journal).best.loss == best);
  });
}

// The fixture is the first three lines of this search's journal, and must never be made again.
TEST_CASE("a journal of version 2 goes on") {
  const TemporaryFolder folder;
  folder.write("journal.jsonl", fixture_bytes("journal_v2.jsonl"));
  on_one_worker([&](Group& world) {
    const auto resumed = search(world, Study{}, io::journal(folder.path()));
    CHECK(resumed.best.loss == doctest::Approx(search(world, Study{}).best.loss).epsilon(1e-10));
    CHECK(folder.read("journal.jsonl").starts_with(fixture_bytes("journal_v2.jsonl")));
  });
}

TEST_CASE("workers that would train their trials on different data are refused") {
  launch({.workers = 2}, [](Group& world) {
    const Study own{.train = samples().slice({world.rank(), world.rank() + 8})};
    check_throws<Error>([&] { search(world, own); }, {"must agree on training data: the inputs"});
  });
}

TEST_CASE("a search does not rank regressions by an accuracy that they lack") {
  const ArrayDataset<double, double> data(Tensor<double>({2, 1}), Tensor<double>({2, 1}));
  const auto make = [&](const Knobs& knobs, Group& group) {
    return tune::TrainerTrial(
        make_trainer<DataParallel<>, Cpu<double>>(group, Sequential{Input{1}, Linear{1}},
                                                  MeanSquaredError{}, Sgd{knobs.lr}),
        data, data, {.max_resource = 3, .measure = tune::Measure::error});
  };
  on_one_worker([&](Group& world) {
    check_throws<Error>([&] { search(world, make); }, {"Measure::error needs an accuracy"});
  });
}

}  // namespace test_of_tune_trainer_trial
