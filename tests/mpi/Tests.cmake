# Tests with real processes, all on this host.

# Open MPI 4 and 5 must be allowed to run as root, and to start more processes than there are cores.
set(mpi_environment MPIEXEC=${MPIEXEC_EXECUTABLE}
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
  OMPI_MCA_btl_tcp_if_include=127.0.0.0/8 OMPI_MCA_oob_tcp_if_include=127.0.0.0/8)

function(dlpar_mpi_test name)
  add_test(NAME mpi_${name} COMMAND ${ARGN})
  set_tests_properties(mpi_${name} PROPERTIES LABELS mpi TIMEOUT 300 PROCESSORS 2
    ENVIRONMENT "${mpi_environment}" FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endfunction()

set(on ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
foreach(processes 2 3 4)
  dlpar_mpi_test(everywhere_${processes} ${on} ${processes} $<TARGET_FILE:unit_test> -ts=everywhere)
  set_tests_properties(mpi_everywhere_${processes} PROPERTIES TIMEOUT 900)
endforeach()

# Optimised, since it fills and checks gigabytes.
add_executable(own_mpi_test mpi/own_mpi_test.cpp)
target_include_directories(own_mpi_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(own_mpi_test PRIVATE test_main dlpar::compiled dlpar_mpi_if_found)
foreach(level single multiple)
  dlpar_mpi_test(own_${level} ${on} 3 $<TARGET_FILE:own_mpi_test> -ts=${level})
endforeach()
dlpar_mpi_test(long_message ${on} 2 $<TARGET_FILE:own_mpi_test> -ts=long)

add_executable(ranks_with_mpi comm/ranks.cpp)
target_link_libraries(ranks_with_mpi PRIVATE dlpar::compiled dlpar_mpi_if_found dlpar_unoptimised)
dlpar_mpi_test(launchers bash ${CMAKE_CURRENT_SOURCE_DIR}/comm/launchers.sh $<TARGET_FILE:ranks>
  $<TARGET_FILE:ranks_with_mpi>)
dlpar_mpi_test(suspended bash ${CMAKE_CURRENT_SOURCE_DIR}/comm/suspend.sh ${on} 2
  $<TARGET_FILE:stuck> suspended 1)

add_executable(stuck_subgroup mpi/stuck_subgroup.cpp)
target_link_libraries(stuck_subgroup PRIVATE dlpar::compiled dlpar_mpi_if_found dlpar_unoptimised)
dlpar_mpi_test(stuck_subgroup ${on} 3 $<TARGET_FILE:stuck_subgroup>)
set_tests_properties(mpi_stuck_subgroup PROPERTIES PASS_REGULAR_EXPRESSION
  "waited for the other processes of a subgroup")

if(DLPAR_BUILD_EXAMPLES)
  dlpar_mpi_test(jobs bash ${CMAKE_CURRENT_LIST_DIR}/jobs.sh ${PROJECT_BINARY_DIR})
  if(TARGET dlpar::tokenizer)
    dlpar_mpi_test(same_bits bash ${CMAKE_CURRENT_SOURCE_DIR}/programs/same_bits.sh ${PROJECT_BINARY_DIR})
  endif()
  dlpar_mpi_test(own_communicator ${on} 3 $<TARGET_FILE:own_communicator>)
endif()
