find_path(DOCTEST_INCLUDE_DIR doctest/doctest.h REQUIRED)

add_library(test_main STATIC main.cpp)
target_include_directories(test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(test_main SYSTEM PUBLIC ${DOCTEST_INCLUDE_DIR})
target_compile_features(test_main PUBLIC cxx_std_20)
target_compile_definitions(test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  DLPAR_FIXTURES="fixtures")
file(COPY fixtures/pytorch_values.safetensors DESTINATION fixtures)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS fixtures/pytorch_values.safetensors)

function(dlpar_test name)
  add_executable(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE test_main dlpar::io dlpar_kernels)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 900)
endfunction()

dlpar_test(backend backend/cpu/convolution_test.cpp backend/cpu/cpu_test.cpp
  backend/cpu/kernel_sets.cpp backend/cpu/products_test.cpp)
dlpar_test(basics core/core_test.cpp data/data_test.cpp optim/sgd_test.cpp tensor/tensor_test.cpp)
dlpar_test(comm comm/failure_test.cpp comm/policies_test.cpp)
dlpar_test(io io/mnist_test.cpp io/weights_test.cpp)
dlpar_test(memory train/memory_test.cpp)
dlpar_test(nn nn/layers_test.cpp nn/pytorch_test.cpp)
dlpar_test(train train/plans_test.cpp train/trainer_test.cpp)
