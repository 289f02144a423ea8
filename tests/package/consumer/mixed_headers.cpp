#include <dlpar/comm.hpp>
#include <dlpar/tensor/tensor.hpp>

int count_on_headers(dlpar::Group& world) {
  dlpar::Tensor<int> ones({1}, {1});
  dlpar::Automatic::all_reduce(world, ones);
  return ones(0);
}

void launch_on_headers(dlpar::FunctionRef<void(dlpar::Group&)> work) {
  dlpar::launch({.workers = 3}, work);
}
