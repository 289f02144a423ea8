# A folder of include/dlpar may include only itself and what is listed for it here. Back ends are
# reached through their concept, in backend/, and not by name.
cmake_minimum_required(VERSION 3.21)

set(may_include_core "")
set(may_include_tensor core)
set(may_include_backend core tensor)
set(may_include_backend/cpu core tensor backend)
set(may_include_backend/cuda core tensor backend)
set(may_include_comm core tensor backend)
set(may_include_nn core tensor backend)
set(may_include_optim core tensor backend)
set(may_include_data core tensor backend)
set(may_include_train core tensor backend comm nn optim data)
set(may_include_perf ${may_include_train} train)
set(may_include_tune core comm)
set(may_include_io ${may_include_perf} perf tune)
# Differences need double precision, which the checker gets from the CPU.
set(also_for_train/gradient_check.hpp backend/cpu)

# The model takes the padding and the choice of algorithm from where they are decided.
set(also_for_perf/assignment.hpp backend/cpu)
set(also_for_perf/work.hpp backend/cpu)

# The adapter joins a search to a trainer and its checkpoints.
set(also_for_tune/trainer_trial.hpp train io)

set(also_for_comm/nccl/nccl.hpp backend/cuda)

function(folder_of header result)
  string(REGEX MATCH "^backend/[a-z]+/|^[a-z]+/" folder ${header})
  string(REGEX REPLACE "/$" "" folder ${folder})
  set(${result} ${folder} PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE headers RELATIVE ${INCLUDE}/dlpar ${INCLUDE}/dlpar/*.hpp)
list(FILTER headers INCLUDE REGEX /)
if(NOT headers)
  message(FATAL_ERROR "No headers under ${INCLUDE}")
endif()
foreach(header IN LISTS headers)
  folder_of(${header} own)
  set(allowed ${own} ${may_include_${own}} ${also_for_${header}})
  file(STRINGS ${INCLUDE}/dlpar/${header} libraries
    REGEX "^#include <(nlohmann|zlib|iconv|png|jpeglib|mpi|cu[bd]|nccl|thrust)")
  if(libraries AND NOT header MATCHES "^(io|backend/cuda|comm/mpi|comm/nccl)/")
    message(SEND_ERROR "${header} is of the core, which may need only Eigen: ${libraries}")
  endif()
  file(STRINGS ${INCLUDE}/dlpar/${header} lines REGEX "^#include <dlpar/")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^#include <dlpar/(.*)>.*" "\\1" included ${line})
    folder_of(${included} other)
    if(NOT other IN_LIST allowed)
      message(SEND_ERROR "${header} must not include ${included}")
    endif()
  endforeach()
endforeach()
