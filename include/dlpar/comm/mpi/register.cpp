// Linking dlpar::mpi compiles this file into the program, which lets `launch` span processes.

#include <dlpar/comm/mpi/runtime.hpp>

// dlpar::mpi asks the linker for this name, or it would leave this file behind in a static library.
// It is weak because every target that links dlpar::mpi has a copy.
extern "C" [[gnu::weak]] void dlpar_keep_mpi() {}
