# Settings for dlpar's own programs. None of this reaches users' targets.

option(DLPAR_WERROR "Treat warnings as errors" OFF)
option(DLPAR_NVCC "Also build the programs for a real GPU, with nvcc" OFF)
option(DLPAR_CHECK_HEADERS "Add a target that compiles each header alone" OFF)
set(DLPAR_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

set(dlpar_headers_only_hint
  "To install the headers alone, pass -DDLPAR_BUILD_EXAMPLES=OFF -DDLPAR_BUILD_TESTS=OFF.")

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_program(DLPAR_CCACHE ccache)
if(DLPAR_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${DLPAR_CCACHE})
endif()

# Plain -O2 without -march is the build that the published figures come from.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  add_compile_options(-O2)
endif()
set(dlpar_warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
  $<$<BOOL:${DLPAR_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${dlpar_warnings}>")
if(DLPAR_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${DLPAR_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${DLPAR_SANITIZE})
endif()

# For programs that do next to no arithmetic. It halves the time that they take to compile.
add_library(dlpar_unoptimised INTERFACE)
target_compile_options(dlpar_unoptimised INTERFACE -O0)

# The vector kernels, compiled once for all programs here. Linking this turns on extern_kernels.hpp.
add_library(dlpar_kernels STATIC)
foreach(scalar float double)
  set(source ${PROJECT_BINARY_DIR}/kernels_${scalar}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT
    "#include <dlpar/extern_kernels.hpp>\nDLPAR_COMPILE_KERNELS(${scalar});\n")
  target_sources(dlpar_kernels PRIVATE ${source})
endforeach()
target_link_libraries(dlpar_kernels PUBLIC dlpar::dlpar)
target_compile_options(dlpar_kernels INTERFACE
  "SHELL:-include dlpar/extern_kernels.hpp")

# What dlpar::mpi adds, compiled once for all programs here; or nothing, if there is no MPI.
add_library(dlpar_mpi_if_found INTERFACE)
if(TARGET dlpar::mpi)
  add_library(dlpar_mpi_object OBJECT ${PROJECT_SOURCE_DIR}/include/dlpar/comm/mpi/register.cpp)
  target_link_libraries(dlpar_mpi_object PUBLIC dlpar::dlpar MPI::MPI_CXX)
  target_link_libraries(dlpar_mpi_if_found INTERFACE dlpar_mpi_object
    $<TARGET_OBJECTS:dlpar_mpi_object>)
endif()

if(DLPAR_NVCC)
  include(cmake/Nvcc.cmake)
endif()
