// With mixed_headers.cpp: each file starts workers, whose collectives the other file runs.

#include <dlpar/comm.hpp>
#include <dlpar/tensor/tensor.hpp>

int count_on_headers(dlpar::Group& world);
void launch_on_headers(dlpar::FunctionRef<void(dlpar::Group&)> work);

int main() {
  const auto work = [](dlpar::Group& world) {
    dlpar::Tensor<int> ones({1}, {1});
    dlpar::Ring::all_reduce(world, ones);
    if (ones(0) != 3 || count_on_headers(world) != 3) world.abort("the sum is wrong");
  };
  dlpar::launch({.workers = 3}, work);
  launch_on_headers(work);
}
