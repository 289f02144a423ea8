# For scripts/common.sh: writes the Debian names of the libraries that are not found to "missing".
cmake_minimum_required(VERSION 3.21)
project(dlpar_probe LANGUAGES CXX)

include(CheckCXXSourceCompiles)
set(CMAKE_CXX_STANDARD 20)
check_cxx_source_compiles([[
  #include <vector>
  constexpr int size() { return static_cast<int>(std::vector<int>(1).size()); }
  static_assert(size() == 1);
  int main() {}
]] compiler_is_new_enough)
if(NOT compiler_is_new_enough)
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} ${CMAKE_CXX_COMPILER_VERSION} lacks parts of C++20. "
    "Name a newer compiler in CXX.")
endif()

find_package(Eigen3 QUIET NO_MODULE)
find_package(ZLIB QUIET)
find_package(nlohmann_json 3.9 QUIET)
find_path(libzip zip.h)
find_path(cli11 CLI/CLI.hpp)
find_path(doctest doctest/doctest.h)

set(missing "")
macro(need found package)
  if(NOT ${found})
    string(APPEND missing "${package}\n")
  endif()
endmacro()
need(Eigen3_FOUND libeigen3-dev)
need(ZLIB_FOUND zlib1g-dev)
need(libzip libzip-dev)
need(nlohmann_json_FOUND nlohmann-json3-dev)
need(cli11 libcli11-dev)
if(WITH_TESTS)
  need(doctest doctest-dev)
  find_package(JPEG QUIET)
  find_package(PNG 1.6.32 QUIET)
  need(JPEG_FOUND libjpeg-dev)
  need(PNG_FOUND libpng-dev)
  find_path(pcre2 pcre2.h)
  need(pcre2 libpcre2-dev)
  find_path(protozero protozero/pbf_writer.hpp)
  need(protozero libprotozero-dev)
  find_package(MPI 3.0 QUIET COMPONENTS CXX)
  need(MPI_CXX_FOUND libopenmpi-dev)
  need(MPIEXEC_EXECUTABLE openmpi-bin)
endif()
file(WRITE ${PROJECT_BINARY_DIR}/missing "${missing}")
