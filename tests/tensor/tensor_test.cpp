#include <array>
#include <cstdint>
#include <utility>

#include <dlpar/tensor/eigen.hpp>
#include <dlpar/tensor/tensor.hpp>

#include "support/check.hpp"

namespace test_of_tensor_tensor {

using namespace dlpar;
using namespace dlpar::test;

TEST_CASE("a tensor starts as aligned zeros, and copies are deep") {
  Tensor<float> a({2, 3});
  CHECK(a == Tensor<float>({2, 3}, {0, 0, 0, 0, 0, 0}));
  CHECK(reinterpret_cast<std::uintptr_t>(a.data()) % 64 == 0);
  Tensor<float> b = a;
  b(1, 2) = 5;
  CHECK(a(1, 2) == 0);
  a = std::move(b);
  CHECK(a.data()[5] == 5);
  CHECK(Tensor<int>().size() == 0);
  CHECK(Tensor<int>(Shape{}).size() == 1);
  check_throws<ShapeError>([] { Tensor<int>({2}, {1, 2, 3}); }, {"2 values, not 3"});
}

TEST_CASE("views share memory") {
  Tensor<int> tensor({2, 3}, {1, 2, 3, 4, 5, 6});
  const TensorView<int> view = tensor.view();
  CHECK(Tensor<int>(view.transpose()) == Tensor<int>({3, 2}, {1, 4, 2, 5, 3, 6}));
  CHECK(Tensor<int>(view.slice(1, {1, 3})) == Tensor<int>({2, 2}, {2, 3, 5, 6}));
  CHECK(Tensor<int>(view[1]) == Tensor<int>({3}, {4, 5, 6}));
  CHECK(view.reshape({3, 2})(2, 0) == 5);
  CHECK(view.slice(0, {2, 2}).size() == 0);
  view.transpose()[2](0) = 9;
  CHECK(tensor(0, 2) == 9);

  check_throws<ShapeError>([&] { view.slice(1, {2, 4}); }, {"[2, 4)", "axis 1", "[2, 3]"});
  check_throws<ShapeError>([&] { view[2]; }, {"outside"});
  check_throws<ShapeError>([&] { view.transpose(0, 2); }, {"no axis 2"});
  check_throws<ShapeError>([&] { view.reshape({4}); }, {"cannot become"});
  check_throws<ShapeError>([&] { view.transpose().reshape({6}); }, {"gaps"});
}

TEST_CASE("views borrow column-major and reversed data, with 64-bit sizes") {
  std::array values{1, 2, 3, 4, 5, 6};
  CHECK(Tensor<int>(TensorView<int>::column_major(values.data(), {2, 3})) ==
        Tensor<int>({2, 3}, {1, 3, 5, 2, 4, 6}));
  CHECK(Tensor<int>(TensorView(&values[5], {3}, {-2})) == Tensor<int>({3}, {6, 4, 2}));
  const TensorView repeated(values.data(), {Index{1} << 33, 6}, {0, 1});
  CHECK(repeated.size() == Index{6} << 33);
  CHECK(repeated[Index{1} << 32](4) == 5);
}

TEST_CASE("Eigen maps copy nothing, in either direction") {
  Tensor<double> tensor({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(as_eigen(tensor).data() == tensor.data());
  CHECK(as_eigen(std::as_const(tensor)).row(1).sum() == 15);
  as_eigen(tensor.view().transpose()).row(2) *= 10;
  CHECK(tensor(1, 2) == 60);
  CHECK(as_eigen(tensor.view().transpose()[1]).sum() == 7);
  check_throws<ShapeError>([&] { as_eigen(tensor.view().reshape({1, 2, 3})); }, {"[1, 2, 3]"});

  Eigen::Matrix3d matrix;
  matrix << 1, 2, 3, 4, 5, 6, 7, 8, 9;
  CHECK(Tensor<double>(as_view(matrix.block(1, 0, 2, 2))) == Tensor<double>({2, 2}, {4, 5, 7, 8}));
  as_view(matrix)(0, 2) = -1;
  CHECK(matrix(0, 2) == -1);
}

}  // namespace test_of_tensor_tensor
