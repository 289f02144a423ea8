// Images whose channels come last.
#include <numeric>

#include <dlpar/dlpar.hpp>

#include "support/check.hpp"
#include "support/samples.hpp"

namespace test_of_data_layout {

using namespace dlpar;
using namespace dlpar::test;

auto cnn(const Input& input, Size2 kernel, Size2 padding = 0) {
  return Sequential{input, BatchNorm{}, Conv2d{4, kernel, 1, padding}, Flatten{}, Linear{2}};
}

TEST_CASE("a CNN on images with their channels last is refused, with both ways to go on") {
  for (const Shape& shape : {Shape{32, 32, 3}, Shape{28, 28, 1}, Shape{48, 64, 4}}) {
    for (const Index padding : {0, 2}) {
      check_throws<ShapeError>(
          [&] { cnn(Input{shape}, 5, padding); },
          {"looks like [height, width, channels]", "ChannelsLast{data}", "Input::channels_first"});
    }
  }
}

TEST_CASE("signals, small feature maps and dense networks are not taken for such images") {
  CHECK(cnn(Input{64, 100, 1}, {5, 1}).output_shape() == Shape{2});
  CHECK(cnn(Input{32, 3, 3}, 3, 1).output_shape() == Shape{2});
  CHECK(cnn(Input{512, 4, 4}, 3).output_shape() == Shape{2});
  CHECK(Sequential{Input{32, 32, 3}, Flatten{}, Linear{2}}.output_shape() == Shape{2});
  constexpr Sequential told{Input::channels_first({32, 32, 3}), Conv2d{4, 3}};
  static_assert(told.output_shape() == Shape{4, 30, 1});
}

TEST_CASE("ChannelsLast hands out planes") {
  Tensor<std::uint8_t> pixels({2, 1, 3, 2});
  std::iota(pixels.begin(), pixels.end(), 0);
  const ChannelsLast data(ArrayDataset(pixels, Tensor<Index>({2}, {1, 0}), 2));
  CHECK(data.input_shape() == Shape{2, 1, 3});
  CHECK(input_of(data, 1) == std::vector<float>{3, 4, 5, 3.5, 4.5, 5.5});
  CHECK(labels_of(data) == std::vector<Index>{1, 0});
  CHECK(input_of(ChannelsLast{InputBatch{pixels, 2}}, 1) == input_of(data, 1));
  check_throws<ShapeError>([&] { ChannelsLast{InputBatch{pixels.view()[0]}}; }, {"not [3, 2]"});
}

TEST_CASE("data with its channels last is told how to fit a network") {
  const ArrayDataset data(Tensor<float>({4, 8, 9, 3}), Tensor<Index>({4}));
  launch({.workers = 1}, [&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<float>>(world, cnn(Input{3, 8, 9}, 3),
                                                            SoftmaxCrossEntropy{}, AdamW{});
    check_throws<ShapeError>([&] { trainer.evaluate(data); }, {"ChannelsLast{data}"});
    CHECK(trainer.evaluate(ChannelsLast{data}).samples == 4);
  });
}

}  // namespace test_of_data_layout
