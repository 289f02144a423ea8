# Defines dlpar::compiled. The library is built with the user's own compiler and flags, and only if
# something links it, so the package holds nothing but sources.
function(dlpar_add_compiled include_folder)
  if(NOT TARGET dlpar_compiled)
    file(GLOB sources CONFIGURE_DEPENDS "${include_folder}/dlpar/compiled/*.cpp")
    add_library(dlpar_compiled STATIC EXCLUDE_FROM_ALL)
    target_link_libraries(dlpar_compiled PUBLIC dlpar::dlpar)
    foreach(component io images tokenizer onnx)
      if(TARGET dlpar::${component})
        target_link_libraries(dlpar_compiled PRIVATE dlpar::${component})
      else()
        list(FILTER sources EXCLUDE REGEX "/${component}_[^/]*$")
      endif()
    endforeach()
    target_sources(dlpar_compiled PRIVATE ${sources})
    target_compile_definitions(dlpar_compiled PUBLIC DLPAR_COMPILED)
    set_target_properties(dlpar_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
    # These follow the build type's flags, and so win. Without the second, g++ would inline no
    # position-independent function into another.
    target_compile_options(dlpar_compiled PRIVATE -O2
      $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
  endif()
  # Imported and not an alias, so that a user's library that links it can be exported.
  if(NOT TARGET dlpar::compiled)
    add_library(dlpar::compiled INTERFACE IMPORTED ${ARGN})
    target_link_libraries(dlpar::compiled INTERFACE dlpar_compiled)
  endif()
endfunction()
