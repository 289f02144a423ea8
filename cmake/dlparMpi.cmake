# Defines dlpar::mpi if an MPI is found, and else says what is missing in dlpar_mpi_MISSING.
# The target adds one small source file, which registers MPI with launch. Unlike a macro, that
# changes nothing in the headers, so code built with and without it can be linked together.
function(dlpar_add_mpi include_folder)
  # FindMPI makes its target even if it finds nothing, so that proves nothing.
  if(NOT MPI_CXX_FOUND)
    set(MPI_CXX_SKIP_MPICXX ON)
    find_package(MPI 3.0 QUIET COMPONENTS CXX)
  endif()
  if(NOT MPI_FOUND OR NOT MPI_CXX_FOUND)
    set(dlpar_mpi_MISSING "MPI 3.0 or later (Debian: libopenmpi-dev)" PARENT_SCOPE)
  elseif(NOT TARGET dlpar::mpi)
    add_library(dlpar::mpi INTERFACE IMPORTED ${ARGN})
    target_link_libraries(dlpar::mpi INTERFACE dlpar::dlpar MPI::MPI_CXX)
    target_sources(dlpar::mpi INTERFACE "${include_folder}/dlpar/comm/mpi/register.cpp")
    # Nothing refers to that file, so the linker must be told to take it from a static library. As a
    # link option, this would pass through a PRIVATE link only under the consumer's policy CMP0099.
    target_link_libraries(dlpar::mpi INTERFACE "-Wl,-u,$<$<PLATFORM_ID:Darwin>:_>dlpar_keep_mpi")
  endif()
endfunction()
