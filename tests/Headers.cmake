# The target each_header: a source file for each header, which includes nothing else.
set(header_root ${PROJECT_SOURCE_DIR}/include)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${header_root} ${header_root}/*.hpp)

add_library(each_header OBJECT)
target_link_libraries(each_header PRIVATE dlpar::io dlpar::images dlpar::tokenizer dlpar::onnx dlpar_mpi_if_found)
if(TARGET dlpar::nccl AND TARGET dlpar::cudnn)
  target_link_libraries(each_header PRIVATE cuda_stand_in)
else()
  message(WARNING "The GPU's headers are not checked: CUDA, cuDNN or NCCL is missing.")
  list(FILTER headers EXCLUDE REGEX "cuda|nccl")
endif()

foreach(header IN LISTS headers)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/alone/${header}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <${header}>\n")
  target_sources(each_header PRIVATE ${source})
endforeach()
