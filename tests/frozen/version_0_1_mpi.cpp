// Written against dlpar 0.1. Never change it.

#include <array>
#include <chrono>

#include <dlpar/mpi.hpp>

int count_processes(MPI_Comm comm) {
  dlpar::MpiGroup workers(comm, dlpar::MpiGroupOptions{.deadline = std::chrono::seconds(30)});
  std::array count{1};
  dlpar::Native::all_reduce(workers.group(), count);
  workers.close();
  return dlpar::has_lost_a_process() ? 0 : count[0];
}
