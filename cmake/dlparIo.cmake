# Defines dlpar::io and dlpar::images where their libraries are found, and else lists those in
# dlpar_io_MISSING and dlpar_images_MISSING. The source tree and the installed package both call
# this, so a component depends on what the user's machine has, and not on what the packager's had.

# dlpar_need(TARGET WORDS FIND_PACKAGE_ARGUMENT...): adds to `libraries`, or to `missing`.
macro(dlpar_need target words)
  if(NOT TARGET ${target} AND ${ARGC} GREATER 2)
    find_package(${ARGN} QUIET)
  endif()
  if(TARGET ${target})
    list(APPEND libraries ${target})
  else()
    list(APPEND missing "${words}")
  endif()
endmacro()

macro(dlpar_define component)
  list(JOIN missing " and " missing)
  set(dlpar_${component}_MISSING "${missing}" PARENT_SCOPE)
  if(NOT missing AND NOT TARGET dlpar::${component})
    add_library(dlpar::${component} INTERFACE IMPORTED ${ARGN})
    target_link_libraries(dlpar::${component} INTERFACE dlpar::dlpar ${libraries})
  endif()
endmacro()

# Not by its package file, which on Debian stops with an error unless libzip's programs are there.
function(dlpar_find_libzip)
  find_path(LIBZIP_INCLUDE_DIR zip.h)
  find_library(LIBZIP_LIBRARY zip)
  if(LIBZIP_INCLUDE_DIR AND LIBZIP_LIBRARY AND NOT TARGET dlpar::libzip)
    add_library(dlpar::libzip UNKNOWN IMPORTED ${ARGN})
    set_target_properties(dlpar::libzip PROPERTIES IMPORTED_LOCATION "${LIBZIP_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${LIBZIP_INCLUDE_DIR}")
  endif()
endfunction()

function(dlpar_add_io)
  set(libraries "")
  set(missing "")
  dlpar_find_libzip(${ARGN})
  dlpar_need(dlpar::libzip "libzip (Debian: libzip-dev)")
  dlpar_need(ZLIB::ZLIB "zlib (Debian: zlib1g-dev)" ZLIB)
  dlpar_need(nlohmann_json::nlohmann_json "nlohmann/json (Debian: nlohmann-json3-dev)"
    nlohmann_json 3.9)
  # It is part of glibc, but not of every C library.
  dlpar_need(Iconv::Iconv iconv Iconv)
  dlpar_define(io ${ARGN})
endfunction()

function(dlpar_add_images)
  set(libraries "")
  set(missing "")
  dlpar_need(JPEG::JPEG "libjpeg-turbo (Debian: libjpeg-dev)" JPEG)
  # 1.6.32 is the first that reads EXIF data.
  dlpar_need(PNG::PNG "libpng (Debian: libpng-dev)" PNG 1.6.32)
  dlpar_define(images ${ARGN})
endfunction()
