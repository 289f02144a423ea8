// Linking dlpar::mpi compiles this file into the program, which lets `launch` span processes.

#include <dlpar/comm/mpi/runtime.hpp>
