// A program that calls MPI itself, and lends its processes to dlpar for a while.

#include <array>
#include <iostream>

#include <dlpar/mpi.hpp>

using namespace dlpar;

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);

  MpiGroup workers(MPI_COMM_WORLD);
  Group& group = workers.group();  // for make_trainer, or any collective
  std::array count{1};
  Ring::all_reduce(group, count);
  if (group.rank() == 0) std::cout << count[0] << " processes\n";
  workers.close();  // throws if any rank has failed

  int processes = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &processes);
  MPI_Finalize();
  return count[0] == processes ? 0 : 1;
}
