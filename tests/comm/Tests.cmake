# Programs whose processes end, or whose environment matters. mpi/Tests.cmake runs them under MPI.

add_executable(stuck comm/stuck.cpp)
target_link_libraries(stuck PRIVATE dlpar::io dlpar::compiled dlpar_mpi_if_found dlpar_unoptimised)
add_test(NAME stuck COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/stuck.sh $<TARGET_FILE:stuck>)

add_executable(ranks comm/ranks.cpp)
target_link_libraries(ranks PRIVATE dlpar::compiled dlpar_unoptimised)
add_test(NAME launchers COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/launchers.sh $<TARGET_FILE:ranks>)
