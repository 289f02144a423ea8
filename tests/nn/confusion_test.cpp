#include <doctest/doctest.h>

#include <cmath>

#include "support/run.hpp"

namespace test_of_nn_confusion {

using namespace dlpar;
using namespace dlpar::test;

/// Of a network that gives out its input.
template <class Loss, class Data>
Confusion confusion_on(int workers, const Loss& loss, const Data& data) {
  std::optional<Confusion> result;
  launch({.workers = workers}, [&](Group& world) {
    const Sequential net{Input(data.input_shape()), Dropout{}};
    const Confusion own = make_trainer<DataParallel<>, Cpu<double>>(world, net, loss, Sgd{})
                              .confusion(data, {.batch = 3});
    if (world.rank() == workers - 1) result = own;
  });
  return result.value();
}

TEST_CASE("a confusion matrix counts each label once, on any number of workers") {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const ArrayDataset data(
      Tensor<double>({7, 3}, {1, 0, 0, 1, 1, 0, 0, 1, 0, 2, 1, 0, 0, 3, 0, 0, nan, 0, 0, 0, 1}),
      Tensor<Index>({7}, {0, 0, 0, 1, 1, 1, 9}));
  const SoftmaxCrossEntropy loss{.ignore_index = 9};
  const Confusion found = confusion_on(1, loss, data);
  CHECK(std::array{found.count(0, 0), found.count(0, 1), found.count(1, 0), found.count(1, 1)} ==
        std::array<Index, 4>{2, 1, 1, 1});
  CHECK(found.precision(1) == 0.5);
  CHECK(found.recall(1) == 1.0 / 3);
  CHECK(found.iou(0) == 0.5);
  CHECK(std::isnan(found.recall(2)));
  CHECK(found.mean_iou() == (0.5 + 0.25) / 2);
  CHECK(found.accuracy() == 0.5);
  check_throws<Error>([&] { found.recall(3); }, {"3 is not a class"});
  for (const int workers : {2, 5}) CHECK(confusion_on(workers, loss, data) == found);
}

TEST_CASE("pixels, one logit and several labels have their confusion too") {
  const ArrayDataset pixels(Tensor<double>({1, 2, 1, 3}, {1, 1, 0, 0, 0, 1}),
                            Tensor<Index>({1, 1, 3}, {0, 1, 1}));
  CHECK(confusion_on(2, SoftmaxCrossEntropy{}, pixels).count(1, 0) == 1);

  const ArrayDataset one(Tensor<double>({4, 1}, {1, -1, -1, 2}), Tensor<Index>({4}, {1, 1, 0, 1}));
  const Confusion binary = confusion_on(2, BCEWithLogitsLoss{}, one);
  CHECK(std::array{binary.count(0, 0), binary.count(1, 0), binary.count(1, 1)} ==
        std::array<Index, 3>{1, 1, 2});

  const ArrayDataset tags(Tensor<double>({2, 2}, {1, 1, -1, 1}),
                          Tensor<double>({2, 2}, {1, 1, 1, 0}));
  const Confusion several = confusion_on(2, BCEWithLogitsLoss{}, tags);
  CHECK(std::array{several.recall(0), several.precision(0), several.recall(1),
                   several.precision(1)} == std::array{0.5, 1.0, 1.0, 0.5});
  check_throws<Error>([&] { several.count(0, 0); }, {"several labels"});
  on_one_worker([&](Group& world) {
    CHECK(make_trainer<DataParallel<>, Cpu<double>>(world, Sequential{Input{2}, Dropout{}},
                                                    BCEWithLogitsLoss{}, Sgd{})
              .evaluate(tags)
              .accuracy() == 0.5);
  });
}

struct Pets : ArrayDataset<double, Index> {
  std::vector<std::string> names;
  const std::vector<std::string>& class_names() const { return names; }
};

TEST_CASE("the two classes of one logit are matched by name") {
  const Pets both{{Tensor<double>({2, 1}, {-1, 1}), Tensor<Index>({2}, {0, 1})}, {"cat", "dog"}};
  const Pets dogs{{Tensor<double>({1, 1}, {1}), Tensor<Index>({1}, {0})}, {"dog"}};
  on_one_worker([&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<double>>(world, Sequential{Input{1}, Dropout{}},
                                                             BCEWithLogitsLoss{}, Sgd{});
    trainer.step(both);
    CHECK(trainer.confusion(dogs).count(1, 1) == 1);
  });
}

TEST_CASE("a stratified split gives each class its share, and a rare one a place in both parts") {
  Tensor<Index> labels({103});
  labels(7) = labels(50) = 1;
  labels(9) = 3;
  const ArrayDataset data(Tensor<double>({103, 1}), labels);
  CHECK(class_counts(data) == std::vector<Index>{100, 2, 0, 1});
  const auto parts = stratified_split(data, 0.1);
  CHECK(class_counts(parts.validation) == std::vector<Index>{10, 1});
  CHECK(class_counts(parts.train) == std::vector<Index>{90, 1, 0, 1});
  for (const Index sample : parts.validation.samples())
    CHECK(!std::ranges::binary_search(parts.train.samples(), sample));
  CHECK(stratified_split(data, 0.1, 1).validation.samples() != parts.validation.samples());
  CHECK(stratified_split(data, 0).validation.size() == 0);
  check_throws<Error>([&] { stratified_split(data, 1); }, {"fraction"});
}

}  // namespace test_of_nn_confusion
