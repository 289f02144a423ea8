// Each worker that takes itself for rank 0 prints the size of its job.

#include <iostream>

#include <dlpar/comm/launch.hpp>

int main() {
  try {
    dlpar::launch({}, [](dlpar::Group& world) {
      if (world.rank() == 0) std::cout << world.size() << '\n';
    });
  } catch (const dlpar::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
