#include <iostream>

#include <dlpar/comm.hpp>
#include <dlpar/tensor/eigen.hpp>
#include <dlpar/tensor/tensor.hpp>

int main() {
  dlpar::launch({.workers = 3}, [](dlpar::Group& world) {
    dlpar::Tensor<int> values({2}, {1, 2});
    dlpar::Ring::all_reduce(world, values);
    if (dlpar::as_eigen(values).sum() != 3 * world.size()) world.abort("the sum is wrong");
    if (world.rank() == 0) std::cout << world.size() << " ranks\n";
  });
}
