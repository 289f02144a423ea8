# ONNX files, as ONNX's checker and ONNX Runtime see them.
if(NOT TARGET dlpar::onnx)
  message(WARNING "ONNX export is not tested: that needs ${dlpar_onnx_MISSING}.")
  return()
endif()

# They are in the program of the unit tests, which has their networks compiled already.
target_sources(unit_test PRIVATE onnx/cases.cpp)
target_link_libraries(unit_test PRIVATE dlpar::onnx)


find_program(DLPAR_ONNX_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/build/lint-tools/bin)
execute_process(COMMAND ${DLPAR_ONNX_PYTHON} -c "import onnx, onnxruntime" RESULT_VARIABLE failed
  OUTPUT_QUIET ERROR_QUIET)
if(NOT failed)
  add_test(NAME onnx COMMAND ${DLPAR_ONNX_PYTHON} ${CMAKE_CURRENT_LIST_DIR}/check.py
    $<TARGET_FILE:unit_test> --source-file=*tests/onnx/*)
else()
  message(WARNING "ONNX export is not tested: DLPAR_ONNX_PYTHON needs the packages onnx and onnxruntime.")
endif()
