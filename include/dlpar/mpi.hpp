// For programs that call MPI themselves. Others only need to link dlpar::mpi.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/comm.hpp>
#include <dlpar/comm/mpi/mpi_group.hpp>
#include <dlpar/comm/mpi/runtime.hpp>
// IWYU pragma: end_exports
