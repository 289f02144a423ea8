// Workers that differ in anything that decides the result are refused, all alike.

#include <atomic>

#include <dlpar/train/checks/data_description.hpp>

#include "support/training.hpp"

namespace test_of_train_agreement {

using namespace dlpar;
using namespace dlpar::test;

struct Choices {
  Index dilation = 1;
  double dropout = 0.1;
  double statistics_momentum = 0.1;
  double smoothing = 0;
  Sgd sgd{.lr = 0.1, .momentum = 0.9};
  TrainerOptions<Cpu<double>> options = {};
};

Trainer<Cpu<double>> make(Group& world, const Choices& chosen = {}) {
  const Conv2d conv{
      .channels = 2, .kernel = 3, .padding = chosen.dilation, .dilation = chosen.dilation};
  const Sequential net{Input{1, 4, 4},
                       conv,
                       BatchNorm{.momentum = chosen.statistics_momentum},
                       Flatten{},
                       Dropout{chosen.dropout},
                       Linear{3}};
  return make_trainer<DataParallel<>, Cpu<double>>(
      world, net, SoftmaxCrossEntropy{chosen.smoothing}, chosen.sgd, chosen.options);
}

/// The last rank has another label, or another pixel, in one sample.
ArrayDataset<double, Index> samples(const Group& world, Index label = 0, double pixel = 0) {
  const bool is_odd_one = world.rank() + 1 == world.size();
  Tensor<double> inputs = Tensor<double>::uniform({12, 1, 4, 4}, Random(1));
  Tensor<Index> labels({12});
  if (is_odd_one) labels(2) = label;
  if (is_odd_one) inputs(2, 0, 1, 1) += pixel;
  return {inputs, labels};
}

TEST_CASE("workers whose layers, loss or optimizer differ in a setting are refused by its name" *
          doctest::test_suite("everywhere")) {
  launch({.workers = 2}, [](Group& world) {
    const auto refused = [&](const Choices& odd, std::string_view words) {
      check_throws<Error>([&] { make(world, world.rank() == 1 ? odd : Choices{}); },
                          {"must agree", "rank 1", words});
    };
    refused({.dilation = 2}, "dilation=2x2");
    refused({.dropout = 0.2}, "p=0.2");
    refused({.statistics_momentum = 0.5}, "momentum=0.5");
    refused({.smoothing = 0.1}, "label_smoothing=0.1");
    refused({.sgd = {.lr = 0.2, .momentum = 0.9}}, "lr=0.2");
    refused({.sgd = {.lr = 0.1, .momentum = 0.8}}, "momentum=0.8");
    refused({.options = {.parameters = {.decays_biases = false}}}, "the parameters that decay");
  });
}

TEST_CASE("workers with other data are refused before anything changes" *
          doctest::test_suite("everywhere")) {
  launch({.workers = 2}, [](Group& world) {
    auto trainer = make(world);
    const std::vector<double> before = all_weights(trainer);
    check_throws<Error>([&] { trainer.fit(samples(world, 1), {}); }, {"fit", "the targets"});
    check_throws<Error>([&] { trainer.fit(samples(world, 0, 0.01), {}); }, {"fit", "the inputs"});
    check_throws<Error>([&] { trainer.step(samples(world, 1)); }, {"step", "the targets"});
    check_throws<Error>([&] { trainer.evaluate(samples(world, 1)); }, {"evaluate", "the targets"});
    check_throws<Error>([&] { trainer.predict(samples(world, 0, 1)); }, {"predict", "the inputs"});
    const Tensor<double> bias({3}, {0, 0, 1.0 * world.rank()});
    check_throws<Error>([&] { trainer.parameters().set("4.bias", bias); }, {"its values"});
    CHECK(all_weights(trainer) == before);
    CHECK(trainer.fit(samples(world), {}).step == 1);
  });
}

TEST_CASE("workers with other rates are refused, at whatever step they part" *
          doctest::test_suite("everywhere")) {
  launch({.workers = 2}, [](Group& world) {
    auto trainer = make(world);
    const double own = world.rank() == 1 ? 0.5 : 1;
    check_throws<Error>([&] { trainer.step(samples(world), own); },
                        {"factor on the learning rate"});
    for (const Index first : {0, 2}) {
      const auto schedule = [&](const SchedulePoint& at) { return at.step < first ? 1 : own; };
      check_throws<Error>([&] { trainer.fit(samples(world), {.batch = 4, .schedule = schedule}); },
                          {"the schedule's factor", "rank 1 has 0.5"});
      CHECK(trainer.steps() == (first == 0 ? 0 : 3));
    }
  });
}

/// It counts its reads, and may add that count to them.
struct Counted {
  Index samples = 0;
  double noise = 0;
  std::atomic<Index>* reads = nullptr;

  Index size() const { return samples; }
  static Shape input_shape() { return {1, 4, 4}; }
  static Shape target_shape() { return {}; }
  void read_input(Index sample, std::span<double> input) const {
    const double value = static_cast<double>(sample % 7) + noise * static_cast<double>(++*reads);
    std::fill(input.begin(), input.end(), value);
  }
  static void read_target(Index sample, std::span<Index> target) { target[0] = sample % 3; }
};

TEST_CASE("data that adds noise of its own is not taken for other data") {
  std::atomic<Index> reads = 0;
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make(world);
    const Counted data{12, 1e-3, &reads};
    CHECK(trainer.fit(data, {.batch = 6}).step == 2);
    CHECK(trainer.evaluate(data).samples == 12);
  });
}

struct OnDisk : Counted {
  static constexpr bool reads_slowly = true;
};

TEST_CASE("the digest of data on a disk reads a bounded number of samples") {
  std::atomic<Index> reads = 0;
  const OnDisk data{{Index{1} << 40, 0, &reads}};
  detail::describe_data(detail::AnyDataset::samples_of<double, Index>(data),
                        detail::thorough_digest);
  CHECK(reads == 1 << 14);
}

TEST_CASE("property: a digest changes with any one number, with their order and with their count") {
  for (Index seed = 0; seed < 300; ++seed) {
    Draw draw(seed);
    const Tensor<float> drawn = Tensor<float>::uniform({draw.between(2, 3000)}, draw.fork());
    const std::vector<float> numbers(drawn.begin(), drawn.end());
    const auto digest = []<class T>(const std::vector<T>& all) {
      detail::Digest one;
      one.add_numbers<T>(all);
      return one.value();
    };
    CHECK(digest(numbers) == digest(std::vector<double>(numbers.begin(), numbers.end())));
    const Index place = draw.between(1, std::ssize(numbers) - 1);
    std::vector<float> other = numbers;
    other[place] = draw.one_in(2) ? -other[place] : std::nextafter(other[place], 9.0F);
    CHECK(digest(other) != digest(numbers));
    other = numbers;
    std::swap(other[0], other[place]);
    CHECK(digest(other) != digest(numbers));
    other = numbers;
    other.push_back(0);
    CHECK(digest(other) != digest(numbers));
  }
}

}  // namespace test_of_train_agreement
