# A folder of include/dlpar may include only itself and the folders before it. Back ends are reached
# through their concept, in backend/, and not by name.
cmake_minimum_required(VERSION 3.21)

set(order core tensor backend optim comm data graph nn plan runtime train serve io perf tune)

# Differences need double precision, which the checker gets from the CPU.
set(also_for_train/checks/gradient_check.hpp backend/cpu)
# The model takes the padding and the choice of algorithm from where they are decided.
set(also_for_perf/planned_step.hpp backend/cpu)
set(also_for_plan/work.hpp backend/cpu)
# The host is the CPU.
set(also_for_optim/offloaded.hpp backend/cpu)
set(also_for_comm/nccl/communicator.hpp backend/cuda)

function(folder_of header result)
  string(REGEX MATCH "^backend/[a-z]+/|^[a-z]+/" folder ${header})
  string(REGEX REPLACE "/$" "" folder "${folder}")
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE headers RELATIVE ${INCLUDE}/dlpar ${INCLUDE}/dlpar/*.hpp)
list(FILTER headers INCLUDE REGEX /)
list(FILTER headers EXCLUDE REGEX ^compiled/)
if(NOT headers)
  message(FATAL_ERROR "No headers under ${INCLUDE}")
endif()
foreach(header IN LISTS headers)
  folder_of(${header} own)
  string(REGEX REPLACE "/.*" "" top ${own})
  list(FIND order ${top} place)
  if(place EQUAL -1)
    message(FATAL_ERROR "${top}/ has no place in the order of folders")
  endif()
  math(EXPR count "${place} + 1")
  list(SUBLIST order 0 ${count} allowed)
  list(APPEND allowed ${own} ${also_for_${header}})

  # Only what handles files may need their libraries.
  if(NOT header MATCHES "^(io|perf/files|tune/files)/")
    list(REMOVE_ITEM allowed io)
    file(STRINGS ${INCLUDE}/dlpar/${header} libraries
      REGEX "^#include <(nlohmann|zlib|zip|minizip|iconv|pcre2|png|jpeglib|mpi|cu[bd]|nccl|thrust)")
    if(libraries AND NOT header MATCHES "^(backend/cuda|comm/mpi|comm/nccl)/")
      message(SEND_ERROR "${header} is of the core, which may need only Eigen: ${libraries}")
    endif()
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
