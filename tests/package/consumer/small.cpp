#include <dlpar/comm/launch.hpp>
#include <dlpar/comm/ring.hpp>
#include <dlpar/tensor/eigen.hpp>
#include <dlpar/tensor/tensor.hpp>

int main() {
  dlpar::launch({.workers = 3}, [](dlpar::Group& world) {
    dlpar::Tensor<int> values({2}, {1, world.rank()});
    dlpar::Ring::all_reduce(world, values);
    if (dlpar::as_eigen(values).sum() != 6) world.abort("the sum is wrong");
  });
}
