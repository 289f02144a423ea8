// MPI never returns from making the communicator for the first Native call of a subgroup. Of the
// three processes, the one outside that subgroup is busy, and so has no deadline to miss.

#include <array>
#include <chrono>
#include <thread>

#include <dlpar/mpi.hpp>

// MPI lets a program replace any of its functions.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int MPI_Comm_create_group(MPI_Comm /*comm*/, MPI_Group /*group*/, int /*tag*/,
                                     MPI_Comm* /*made*/) {
  std::this_thread::sleep_for(std::chrono::hours(1));
  return MPI_ERR_OTHER;
}

int main() {
  dlpar::launch({.deadline = std::chrono::seconds(10)}, [](dlpar::Group& world) {
    dlpar::Group part = world.split(world.rank() / 2);
    std::array values{1};
    dlpar::Native::all_reduce(part, values);
    if (part.size() == 1) std::this_thread::sleep_for(std::chrono::hours(1));
  });
}
