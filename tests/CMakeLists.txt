find_path(DOCTEST_INCLUDE_DIR doctest/doctest.h REQUIRED)

add_library(test_main STATIC main.cpp)
target_include_directories(test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(test_main SYSTEM PUBLIC ${DOCTEST_INCLUDE_DIR})
target_compile_features(test_main PUBLIC cxx_std_20)
target_compile_definitions(test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  DLPAR_FIXTURES="fixtures")
file(GLOB tensor_fixtures CONFIGURE_DEPENDS fixtures/*.safetensors)
file(COPY ${tensor_fixtures} DESTINATION fixtures)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tensor_fixtures})

function(dlpar_test name)
  add_executable(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE test_main dlpar_kernels)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 1800)
endfunction()

dlpar_test(backend backend/cpu/convolution_test.cpp backend/cpu/cpu_test.cpp
  backend/cpu/kernel_sets.cpp backend/cpu/products_test.cpp)
# A cross build, for the kernels of another processor, may have no zlib.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

if(NOT TARGET dlpar::io)
  message(FATAL_ERROR "The tests need ${dlpar_io_MISSING}. ${dlpar_headers_only_hint}")
endif()
target_link_libraries(test_main INTERFACE dlpar::io)
dlpar_test(basics core/core_test.cpp data/data_test.cpp optim/sgd_test.cpp tensor/tensor_test.cpp)
dlpar_test(comm comm/failure_test.cpp comm/group_test.cpp comm/policies_test.cpp)
dlpar_test(io io/checkpoint_test.cpp io/mnist_test.cpp io/weights_test.cpp)
dlpar_test(nn nn/layers_test.cpp nn/pytorch_test.cpp)
dlpar_test(perf io/perf_files_test.cpp perf/model_test.cpp perf/trainer_test.cpp)
dlpar_test(train train/blocks_test.cpp train/exchanges_test.cpp train/one_weird_trick_test.cpp
  train/plans_test.cpp train/trainer_test.cpp)
dlpar_test(tune tune/files_test.cpp tune/schedule_test.cpp tune/search_test.cpp)
# The thread sanitizer brings its own operator new.
if(NOT DLPAR_SANITIZE MATCHES thread)
  dlpar_test(memory train/memory_test.cpp)
endif()

include(io/Tests.cmake)

add_library(shared_library SHARED package/shared_library.cpp)
target_link_libraries(shared_library PRIVATE dlpar::io)
include(CheckCXXSourceRuns)
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx2\"); }" DLPAR_HAS_AVX2)
target_compile_options(shared_library PRIVATE $<$<BOOL:${DLPAR_HAS_AVX2}>:-mavx2>)
dlpar_test(linking package/linking_test.cpp package/second_file.cpp)
target_link_libraries(linking_test PRIVATE shared_library)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(include_folder -DINCLUDE=${PROJECT_SOURCE_DIR}/include)
add_test(NAME layering COMMAND ${CMAKE_COMMAND} ${include_folder} -P ${here}/layering.cmake)

if(TARGET dlpar::mpi AND MPIEXEC_EXECUTABLE)
  include(mpi/Tests.cmake)
else()
  message(WARNING "MPI or its launcher is missing, so nothing is tested across processes.")
endif()

if(TARGET dlpar::cuda)
  include(cuda/Tests.cmake)
endif()

function(dlpar_compile_error mistake max_lines)
  add_test(NAME error_${mistake} COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER}
    ${include_folder} -DMISTAKE=${mistake} -DMAX_LINES=${max_lines} "-DWORDS=${ARGN}"
    -P ${here}/compile_errors/check.cmake)
endfunction()
dlpar_compile_error(kernel_too_large 30 "the kernel is larger than the padded input" "step<17")
dlpar_compile_error(not_a_layer 60 "Layer")
dlpar_compile_error(not_a_policy 30 "Communicator")
dlpar_compile_error(run_is_not_static 40 "run must be static")

if(DLPAR_INSTALL)
  add_test(NAME package COMMAND bash ${here}/package/package.sh ${PROJECT_SOURCE_DIR}
    ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER})
  set_tests_properties(package PROPERTIES ENVIRONMENT
    "NVCC=${CMAKE_CUDA_COMPILER};${mpi_environment}")
endif()
add_test(NAME scripts COMMAND bash ${here}/programs/scripts.sh ${PROJECT_SOURCE_DIR})
add_test(NAME snippets COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -P ${here}/snippets.cmake)
if(DLPAR_BUILD_EXAMPLES)
  add_test(NAME tour COMMAND tour)
  add_test(NAME planning COMMAND planning)
  add_test(NAME planner COMMAND bash ${here}/programs/planner.sh ${PROJECT_BINARY_DIR}/examples)
  add_test(NAME tuning COMMAND tuning)
  add_test(NAME hyperband COMMAND bash ${here}/programs/hyperband.sh ${PROJECT_BINARY_DIR})
  add_test(NAME kills COMMAND bash ${here}/programs/kills.sh ${PROJECT_BINARY_DIR})
  add_test(NAME command_lines COMMAND bash ${here}/programs/command_lines.sh ${PROJECT_BINARY_DIR})
endif()
