#include <array>
#include <map>
#include <vector>

#include <dlpar/data/array_dataset.hpp>
#include <dlpar/data/shuffle.hpp>

#include "support/check.hpp"

namespace test_of_data_data {

using namespace dlpar;
using namespace dlpar::test;

static_assert(DatasetOf<Batch<unsigned char, int>, float, Index>);
static_assert(!DatasetOf<Batch<float, float>, float, Index>, "real targets are no class numbers");

TEST_CASE("a dataset converts, scales and slices") {
  const ArrayDataset data(Tensor<unsigned char>({3, 2}, {0, 51, 102, 153, 204, 255}),
                          Tensor<int>({3}, {7, 8, 9}), 255);
  const auto tail = data.slice({1, 3});
  std::array<float, 2> input{};
  std::array<Index, 1> label{};
  tail.read_input(1, std::span<float>(input));
  tail.read_target(1, std::span<Index>(label));
  CHECK(tail.size() == 2);
  CHECK(tail.input_shape() == Shape{2});
  CHECK(input == std::array{204.0F / 255, 1.0F});
  CHECK(label[0] == 9);
  check_throws<ShapeError>([&] { Batch{data.inputs(), tail.targets()}; }, {"[3, 2]", "[2]"});
}

TEST_CASE("a slice keeps its dataset alive") {
  static_assert(!Borrowable<Tensor<float>> && Borrowable<Tensor<float>&> &&
                Borrowable<TensorView<float>>);
  const auto last =
      ArrayDataset(Tensor<float>({2}, {1, 2}), Tensor<int>({2}, {3, 4})).slice({1, 2});
  CHECK(last.inputs()(0) == 2);
  CHECK(last.targets()(0) == 4);
}

TEST_CASE("a batch reads strided inputs") {
  const Tensor<float> columns({2, 3}, {1, 2, 3, 4, 5, 6});
  std::array<float, 2> input{};
  InputBatch(columns.view().transpose()).read_input(2, std::span<float>(input));
  CHECK(input == std::array{3.0F, 6.0F});
}

TEST_CASE("every permutation is about equally likely") {
  std::map<std::vector<Index>, int> seen;
  std::vector<Index> order(3);
  for (int seed = 0; seed < 6000; ++seed) {
    detail::draw_permutation(order, Random(seed));
    ++seen[order];
  }
  CHECK(seen.size() == 6);
  for (const auto& entry : seen) CHECK(std::abs(entry.second - 1000) < 120);
}

}  // namespace test_of_data_data
