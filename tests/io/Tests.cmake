# The readers of datasets.
file(GLOB fixture_files CONFIGURE_DEPENDS fixtures/files/*)
file(COPY ${fixture_files} DESTINATION fixtures/files)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${fixture_files})

if(TARGET dlpar::tokenizer)
  target_link_libraries(unit_test PRIVATE dlpar::tokenizer)
  if(DLPAR_BUILD_EXAMPLES)
    add_test(NAME own_text COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/programs/own_text.sh
      $<TARGET_FILE:own_text> ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/files)
    add_test(NAME language_model COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/programs/language_model.sh
      $<TARGET_FILE:language_model> ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/files)
  endif()
else()
  message(WARNING "Tokenizers are not tested: that needs ${dlpar_tokenizer_MISSING}.")
endif()

if(NOT TARGET dlpar::images)
  message(WARNING "Photos are not tested: that needs ${dlpar_images_MISSING}.")
  return()
endif()
target_link_libraries(unit_test PRIVATE dlpar::images)
if(DLPAR_BUILD_EXAMPLES)
  add_test(NAME own_data COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/programs/own_data.sh
    $<TARGET_FILE:own_data> ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/files)
  add_test(NAME image_classifier COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/programs/image_classifier.sh
    $<TARGET_FILE:image_classifier> ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/files)
endif()

# scripts/fuzz.sh builds this. Other builds only list it, for clang-tidy.
add_executable(fuzz EXCLUDE_FROM_ALL fuzz/fuzz.cpp)
target_link_libraries(fuzz PRIVATE dlpar::io dlpar::images $<TARGET_NAME_IF_EXISTS:dlpar::tokenizer>)
target_include_directories(fuzz PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(fuzz PRIVATE DLPAR_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
