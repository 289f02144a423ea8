# dlpar's own programs for a real GPU. They take minutes to compile, so they are built on request.

if(NOT TARGET dlpar::cuda)
  message(FATAL_ERROR "DLPAR_NVCC needs ${dlpar_cuda_MISSING}")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
if(NOT DEFINED CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)

# dlpar_nvcc_program(NAME SOURCE): through a .cu file, since g++ compiles the same source too.
function(dlpar_nvcc_program name source)
  set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu)
  file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/${source}\"\n")
  add_executable(${name} ${wrapper})
  target_link_libraries(${name} PRIVATE dlpar::cuda dlpar::compiled dlpar_mpi_if_found)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo -Xcompiler=-Wall,-Wextra
    $<$<BOOL:${DLPAR_WERROR}>:-Werror=all-warnings>>)
  if(TARGET dlpar::nccl)
    target_link_libraries(${name} PRIVATE dlpar::nccl)
    target_compile_definitions(${name} PRIVATE DLPAR_WITH_NCCL)
  endif()
endfunction()
