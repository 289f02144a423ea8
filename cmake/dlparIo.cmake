# Defines dlpar::io if its dependencies are found, and else lists them in dlpar_io_MISSING.
# The source tree and the installed package both call this, so a component depends on what the
# user's machine has, and not on what the packager's had.
function(dlpar_add_io)
  if(NOT TARGET ZLIB::ZLIB)
    find_package(ZLIB QUIET)
  endif()
  if(NOT TARGET nlohmann_json::nlohmann_json)
    find_package(nlohmann_json 3.9 QUIET)
  endif()
  # It is part of glibc, but not of every C library.
  if(NOT TARGET Iconv::Iconv)
    find_package(Iconv QUIET)
  endif()

  set(missing "")
  if(NOT TARGET Iconv::Iconv)
    list(APPEND missing "iconv")
  endif()
  if(NOT TARGET ZLIB::ZLIB)
    list(APPEND missing "zlib (Debian: zlib1g-dev)")
  endif()
  if(NOT TARGET nlohmann_json::nlohmann_json)
    list(APPEND missing "nlohmann/json (Debian: nlohmann-json3-dev)")
  endif()
  list(JOIN missing " and " missing)
  set(dlpar_io_MISSING "${missing}" PARENT_SCOPE)

  if(NOT missing AND NOT TARGET dlpar::io)
    add_library(dlpar::io INTERFACE IMPORTED ${ARGN})
    target_link_libraries(dlpar::io INTERFACE dlpar::dlpar ZLIB::ZLIB nlohmann_json::nlohmann_json
      Iconv::Iconv)
  endif()
endfunction()
