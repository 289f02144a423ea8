// What every use of MPI here shares.
#pragma once

// Only the C interface is used. Without these, mpi.h brings in the removed C++ one.
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#endif
#include <mpi.h>

#include <array>
#include <span>

#include <dlpar/core/error.hpp>

namespace dlpar::detail::mpi {

/// Our communicators return their errors, whatever the program has set on its own.
inline void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> message{};
  int length = 0;
  MPI_Error_string(code, message.data(), &length);
  throw CommError(text("MPI: ", message.data()));
}

/// A completed request becomes `MPI_REQUEST_NULL`, which also counts as complete.
inline bool completed(MPI_Request& request) {
  int done = 0;
  check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  return done != 0;
}

inline bool completed(std::span<MPI_Request> requests) {
  bool all = true;
  for (MPI_Request& request : requests) all = completed(request) && all;
  return all;
}

inline bool is_initialised() {
  int flag = 0;
  MPI_Initialized(&flag);
  return flag != 0;
}

inline bool is_finalised() {
  int flag = 0;
  MPI_Finalized(&flag);
  return flag != 0;
}

}  // namespace dlpar::detail::mpi
