foreach(benchmark layers train_step)
  add_executable(${benchmark} ${benchmark}.cpp)
  target_link_libraries(${benchmark} PRIVATE dlpar_command_line dlpar_kernels)
endforeach()
